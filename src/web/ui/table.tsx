import type { ComponentChildren, VNode } from "preact";

export interface Column<Row> {
  name: string;
  cell(row: Row): ComponentChildren;
  /** `main` takes the spare width, `number` is set right, and a phone leaves `minor` out. */
  class?: string;
}

interface TableProps<Row> {
  rows: readonly Row[];
  columns: readonly Column<Row>[];
}

/** A link with the class `row-link` makes its whole row clickable. */
export function Table<Row extends { id: string }>({ rows, columns }: TableProps<Row>): VNode {
  return (
    <div class="card table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.name} class={column.class}>
                {column.name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row.id}>
              {columns.map((column) => (
                <td key={column.name} class={column.class}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
