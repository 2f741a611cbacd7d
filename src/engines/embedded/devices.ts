// Apart from the engine, so that the command line can name these without loading it.
export const DEVICES = ["cpu", "webgpu", "cuda"] as const;

export type Device = (typeof DEVICES)[number];
