// test/slow/fuzz.test.ts goes on from where these stop.
import { fuzzFiles } from "./files.ts";
import { fuzzRendering } from "./rendering.ts";
import { fuzzStreams } from "./streams.ts";

for (const fuzz of [fuzzRendering, fuzzStreams, fuzzFiles]) fuzz(1);
