// Portkey's gateway listens on every interface and has no setting for that. Loaded first, this gives it a free port
// on loopback instead, and prints the port.
import { Server } from "node:http";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`\nport ${this.address().port}`));
};
