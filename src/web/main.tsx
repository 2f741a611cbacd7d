import { render } from "preact";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/content.css";
import { followLinks } from "./lib/router.ts";
import { watchServer } from "./lib/server.ts";
import { App } from "./shell/app.tsx";

followLinks();
watchServer();
render(<App />, document.body.appendChild(document.createElement("div")));
