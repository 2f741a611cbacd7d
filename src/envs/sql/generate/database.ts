// Builds a small database of two tables from its name alone.
import { SPLITS, type Split } from "../../env.ts";
import { type Category, type Domain, domainsOf, type Entity } from "./domains.ts";
import { type Random, seededRandom } from "./random.ts";

interface Thing {
  name: string;
  category: string;
  /** By column. No two things of a table share a number in one column. */
  numbers: Record<string, number>;
}

export interface Table {
  noun: string;
  /** The table's name, which is also the plural of `noun`. */
  name: string;
  /** The column of names. It varies, so that a model has to look. */
  label: string;
  category: Category;
  numbers: string[];
  things: Thing[];
}

export interface GeneratedDatabase {
  items: Table;
  owners: Table;
  /** The column of `items` that holds an owner's id. */
  link: string;
  /** Parallel to `items.things`: an index into `owners.things`. The last owner has no items. */
  ownerOf: number[];
  script: string;
}

const joined = (starts: string[], ends: string[]): string[] =>
  starts.flatMap((start) => ends.map((end) => start + end));
const NAMES = seededRandom("names").shuffled(
  joined(joined([..."BDFGHJKLMNPRSTVZ"], [..."aeiou"]), joined([..."dlmnrsv"], ["a", "o", "an", "en", "is", "ix"])),
);

interface Recipe {
  split: Split;
  domain: Domain;
}

const RECIPES = new Map(
  SPLITS.flatMap((split) =>
    domainsOf(split).map((domain): [string, Recipe] => [`${domain.item.noun}s`, { split, domain }]),
  ),
);

export function databaseNames(split: Split): string[] {
  return [...RECIPES].flatMap(([name, recipe]) => (recipe.split === split ? [name] : []));
}

export function generateDatabase(name: string): GeneratedDatabase {
  const recipe = RECIPES.get(name);
  if (!recipe) throw new Error(`No generated database is called ${name}.`);
  const random = seededRandom(name);
  const names = random.shuffled(NAMES.filter((_, index) => SPLITS[index % SPLITS.length] === recipe.split));
  const owners = tableOf(recipe.domain.owner, names.splice(0, random.between(7, 12)), random);
  const items = tableOf(recipe.domain.item, names.splice(0, random.between(30, 60)), random);
  const withItems = owners.things.length - 1;
  const ownerOf = random.shuffled(
    items.things.map((_, index) => (index < withItems ? index : random.between(0, withItems - 1))),
  );
  const link = random.pick([`${owners.noun}_id`, `${owners.noun}_id`, owners.noun]);
  const linkColumn = {
    declaration: `${link} INTEGER REFERENCES ${owners.name}(id)`,
    values: ownerOf.map((owner) => owner + 1),
  };
  const scripts = [scriptOf(owners, [], random), scriptOf(items, [linkColumn], random)];
  return { items, owners, link, ownerOf, script: random.shuffled(scripts).join("\n") };
}

function tableOf({ noun, category, numbers }: Entity, names: string[], random: Random): Table {
  const draws = numbers.map(() => random.shuffled(Array.from({ length: 98 }, (_, index) => index + 2)));
  const things = names.map((name, row) => ({
    name,
    // Every value occurs at least once.
    category: category.values[row] ?? random.pick(category.values),
    numbers: Object.fromEntries(numbers.map((column, index) => [column, draws[index]![row]!])),
  }));
  const label = random.pick(["name", "name", "title", `${noun}_name`]);
  return { noun, name: `${noun}s`, label, category, numbers, things: random.shuffled(things) };
}

interface Column {
  declaration: string;
  /** As SQL literals. */
  values: (string | number)[];
}

function scriptOf({ name, label, category, numbers, things }: Table, links: Column[], random: Random): string {
  const columns: Column[] = [
    { declaration: "id INTEGER PRIMARY KEY", values: things.map((_, row) => row + 1) },
    { declaration: `${label} TEXT`, values: things.map((thing) => `'${thing.name}'`) },
    ...random.shuffled([
      { declaration: `${category.column} TEXT`, values: things.map((thing) => `'${thing.category}'`) },
      ...numbers.map((column) => ({
        declaration: `${column} INTEGER`,
        values: things.map((thing) => thing.numbers[column]!),
      })),
    ]),
    ...links,
  ];
  const declarations = columns.map((column) => column.declaration).join(", ");
  const rows = things.map((_, row) => `(${columns.map((column) => column.values[row]).join()})`);
  return `CREATE TABLE ${name} (${declarations}); INSERT INTO ${name} VALUES ${rows.join()};`;
}
