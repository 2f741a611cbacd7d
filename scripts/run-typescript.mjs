// Lets Node 20 run the source without a build. `--import tsx` would skip worker threads.
import { register } from "tsx/esm/api";

register();
