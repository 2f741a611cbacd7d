// The few messages of onnx.proto that our graphs need.
import protobuf from "protobufjs";

const SCHEMA = `
  syntax = "proto2";
  message Model { optional int64 irVersion = 1; optional Graph graph = 7; repeated Opset opsets = 8; }
  message Opset { optional string domain = 1; optional int64 version = 2; }
  message Graph {
    repeated Node nodes = 1; optional string name = 2; repeated Constant constants = 5;
    repeated Port inputs = 11; repeated Port outputs = 12;
  }
  message Node {
    repeated string inputs = 1; repeated string outputs = 2; optional string operator = 4;
    repeated Attribute attributes = 5; optional string domain = 7;
  }
  message Attribute {
    optional string name = 1; optional float float = 2; optional int64 int = 3; optional string text = 4;
    repeated int64 ints = 8; optional int32 type = 20;
  }
  message Constant {
    repeated int64 dims = 1; optional int32 type = 2; repeated float floats = 4; repeated int64 ints = 7;
    optional string name = 8; repeated Entry external = 13; optional int32 location = 14;
  }
  message Entry { optional string key = 1; optional string value = 2; }
  message Port { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensor = 1; }
  message TensorType { optional int32 element = 1; }
`;
const modelMessage = protobuf.parse(SCHEMA).root.lookupType("Model");

export const ELEMENT_CODES = { float32: 1, int32: 6, int64: 7 };
const EXTERNAL = 1;
const CONTRIB_DOMAIN = "com.microsoft";
const CONTRIB_OPERATORS = new Set(["FusedMatMul", "QuickGelu"]);

export type ElementType = keyof typeof ELEMENT_CODES;

/** A bare number is an integer. */
export type Attributes = Record<string, number | number[] | string | { float: number }>;

export interface Operation {
  operator: string;
  inputs: string[];
  outputs: string[];
  attributes: Attributes;
}

interface Port {
  name: string;
  type: ElementType;
}

/** A list of int64, or one float. */
export interface Constant {
  name: string;
  value: number[] | number;
}

export interface OnnxGraph {
  operations: Operation[];
  constants: Constant[];
  inputs: Port[];
  outputs: Port[];
  /** Constants in fp32, whose bytes the session gets as a file of the same name. */
  weights?: { name: string; dims: readonly number[] }[];
}

export function encodeModel({ operations, constants, inputs, outputs, weights = [] }: OnnxGraph): Uint8Array {
  const graph = {
    name: "turnloom",
    nodes: operations.map(({ operator, inputs, outputs, attributes }) => ({
      operator,
      domain: CONTRIB_OPERATORS.has(operator) ? CONTRIB_DOMAIN : "",
      inputs,
      outputs,
      attributes: Object.entries(attributes).map(([name, value]) => ({ name, ...attributeFields(value) })),
    })),
    constants: [
      ...constants.map(({ name, value }) =>
        Array.isArray(value)
          ? { name, type: ELEMENT_CODES.int64, dims: [value.length], ints: value }
          : { name, type: ELEMENT_CODES.float32, floats: [value] },
      ),
      ...weights.map(({ name, dims }) => {
        const external = [{ key: "location", value: name }];
        return { name, type: ELEMENT_CODES.float32, dims, location: EXTERNAL, external };
      }),
    ],
    inputs: inputs.map(portFields),
    outputs: outputs.map(portFields),
  };
  const opsets = [
    { domain: "", version: 23 },
    { domain: CONTRIB_DOMAIN, version: 1 },
  ];
  return modelMessage.encode({ irVersion: 10, opsets, graph }).finish();
}

function attributeFields(value: Attributes[string]): object {
  if (typeof value === "number") return { type: 2, int: value };
  if (typeof value === "string") return { type: 3, text: value };
  return Array.isArray(value) ? { type: 7, ints: value } : { type: 1, float: value.float };
}

function portFields({ name, type }: Port): object {
  return { name, type: { tensor: { element: ELEMENT_CODES[type] } } };
}
