import { fuzzFiles } from "../fuzz/files.ts";
import { fuzzRendering } from "../fuzz/rendering.ts";
import { fuzzStreams } from "../fuzz/streams.ts";

for (const fuzz of [fuzzRendering, fuzzStreams, fuzzFiles]) fuzz(50);
