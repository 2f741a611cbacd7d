export interface Tensor<Data = Float32Array> {
  data: Data;
  dims: readonly number[];
}

export type Tensors = Record<string, Tensor>;

/** A range of rows, `end` excluded. */
export interface Span {
  start: number;
  end: number;
}

export function sizeOf(dims: readonly number[]): number {
  return dims.reduce((product, length) => product * length, 1);
}

export function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

export type Allocate = (...dims: number[]) => Tensor;

export function zeros(...dims: number[]): Tensor {
  return { data: new Float32Array(sizeOf(dims)), dims };
}

/** A view of some rows of a matrix. */
export function rowsOf({ data, dims }: Tensor, { start, end }: Span): Tensor {
  const width = dims[1]!;
  return { data: data.subarray(start * width, end * width), dims: [end - start, width] };
}

export function rowsOfEach(matrices: Tensors, span: Span): Tensors {
  return Object.fromEntries(Object.entries(matrices).map(([name, matrix]) => [name, rowsOf(matrix, span)]));
}

export function rowOf({ data, dims }: Tensor, row: number): Float32Array {
  return data.subarray(row * dims[1]!, (row + 1) * dims[1]!);
}

export function setRows(matrix: Tensor, start: number, rows: Tensor): void {
  matrix.data.set(rows.data, start * matrix.dims[1]!);
}

export function stacked(top: Tensor, bottom: Tensor, allocate: Allocate): Tensor {
  const matrix = allocate(top.dims[0]! + bottom.dims[0]!, top.dims[1]!);
  setRows(matrix, 0, top);
  setRows(matrix, top.dims[0]!, bottom);
  return matrix;
}

export function gatherRows(matrix: Tensor, rows: ArrayLike<number>, allocate: Allocate = zeros): Tensor {
  const gathered = allocate(rows.length, matrix.dims[1]!);
  for (let i = 0; i < rows.length; i++) gathered.data.set(rowOf(matrix, rows[i]!), i * matrix.dims[1]!);
  return gathered;
}

/** Copies row `i` of `source` to row `rows[i]` of `matrix`. */
export function scatterRows(matrix: Tensor, rows: ArrayLike<number>, source: Tensor): void {
  for (let i = 0; i < rows.length; i++) matrix.data.set(rowOf(source, i), rows[i]! * matrix.dims[1]!);
}

/** Adds row `i` of `source` to row `rows[i]` of `matrix`. */
export function addToRows(matrix: Tensor, rows: Int32Array, source: Tensor): void {
  for (const [i, row] of rows.entries()) addTo(rowOf(matrix, row), rowOf(source, i));
}

export function addTo(total: Float32Array, part: Float32Array): void {
  for (let i = 0; i < part.length; i++) total[i]! += part[i]!;
}

/** Cuts `count` rows into the fewest spans of at most `longest`, all about as long as each other. */
export function spansOf(count: number, longest: number): Span[] {
  const length = Math.ceil(count / longest);
  const edge = (index: number): number => Math.round((index * count) / length);
  return Array.from({ length }, (_, index) => ({ start: edge(index), end: edge(index + 1) }));
}
