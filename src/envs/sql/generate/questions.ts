import type { Split } from "../../env.ts";
import type { SqlTask } from "../task.ts";
import { databaseNames, type GeneratedDatabase, generateDatabase, type Table } from "./database.ts";
import { type Random, seededRandom } from "./random.ts";
import { DIFFICULTIES, type Difficulty, TEMPLATES } from "./templates.ts";

/** How often each template is tried on each database. A draw that repeats an earlier query is dropped. */
const DRAWS: Record<Difficulty, number> = { easy: 3, medium: 2, hard: 1 };

/** In a fixed shuffled order, so that the first few are a fair sample. */
export function generateTasks(split: Split): SqlTask[] {
  return seededRandom(split).shuffled(databaseNames(split).flatMap((name) => tasksOn(name, split)));
}

function tasksOn(name: string, split: Split): SqlTask[] {
  const database = generateDatabase(name);
  const random = seededRandom(`questions on ${name}`);
  const bySql = new Map<string, SqlTask>();
  for (const difficulty of DIFFICULTIES) {
    for (const [template, [form, ...wordings]] of Object.entries(TEMPLATES[difficulty])) {
      for (let draw = 1; draw <= DRAWS[difficulty]; draw++) {
        const table = difficulty !== "hard" && random.between(1, 4) === 1 ? database.owners : database.items;
        const slots = drawSlots(database, table, random);
        const sql = fill(form, slots);
        const question = fill(random.pick(wordings), slots).replaceAll("_", " ");
        const id = `${name}/${template}/${draw}`;
        if (!bySql.has(sql)) bySql.set(sql, { id, question, sql, database: name, template, difficulty, split });
      }
    }
  }
  return [...bySql.values()];
}

type Slots = Record<string, string | number>;

function fill(text: string, slots: Slots): string {
  return text.replace(/\{(\w+)\}/g, (_, slot: string) => String(slots[slot]));
}

/** Values come from the rows, so that no question has an empty answer or a count of 0. */
function drawSlots({ items, owners, link, ownerOf }: GeneratedDatabase, table: Table, random: Random): Slots {
  const number = random.pick(table.numbers);
  const ranked = table.things.toSorted((a, b) => a.numbers[number]! - b.numbers[number]!);
  const numberAt = (rank: number): number => ranked.at(rank)!.numbers[number]!;
  const middle = ranked.length >> 1;
  const thing = random.pick(ranked.slice(0, -1));
  const owner = owners.things[random.pick(ownerOf)]!;
  return {
    thing: table.noun,
    things: table.name,
    label: table.label,
    name: thing.name,
    category: table.category.column,
    value: thing.category,
    number,
    exact: thing.numbers[number]!,
    under: random.between(thing.numbers[number]! >> 1, thing.numbers[number]! - 1),
    low: numberAt(random.between(1, middle - 1)),
    high: numberAt(random.between(middle, ranked.length - 2)),
    nearTop: numberAt(-random.between(3, 5)),
    few: random.between(2, 4),
    owner: owners.noun,
    owners: owners.name,
    ownerLabel: owners.label,
    ownerName: owner.name,
    ownerCategory: owners.category.column,
    ownerValue: owner.category,
    link,
    joined: `${items.name} JOIN ${owners.name} ON ${items.name}.${link} = ${owners.name}.id`,
  };
}
