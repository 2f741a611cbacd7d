export type Json = null | boolean | number | string | Json[] | JsonObject;

export interface JsonObject {
  [key: string]: Json | undefined;
}

/** JSON kept as its writer spelled it. `JSON.parse` would lose `1.0`, big integers and the order of integer-like keys. */
export type JsonText = string;
