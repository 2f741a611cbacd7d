// The forms of generated questions. Each has its SQL and several wordings, with slots that `questions.ts` fills.

export const DIFFICULTIES = ["easy", "medium", "hard"] as const;
export type Difficulty = (typeof DIFFICULTIES)[number];

type Template = [sql: string, ...wordings: string[]];

/** One table and one step. */
const EASY: Record<string, Template> = {
  count: ["SELECT COUNT(*) FROM {things}", "How many {things} are there?", "Count the {things}."],
  count_category: [
    "SELECT COUNT(*) FROM {things} WHERE {category} = '{value}'",
    "How many {things} have {category} {value}?",
    "Count the {things} whose {category} is {value}.",
  ],
  count_above: [
    "SELECT COUNT(*) FROM {things} WHERE {number} > {low}",
    "How many {things} have {number} above {low}?",
    "Count the {things} with {number} greater than {low}.",
  ],
  count_below: [
    "SELECT COUNT(*) FROM {things} WHERE {number} < {high}",
    "How many {things} have {number} below {high}?",
    "Count the {things} with {number} less than {high}.",
  ],
  maximum: [
    "SELECT MAX({number}) FROM {things}",
    "What is the highest {number} of any {thing}?",
    "Give the maximum {number} among {things}.",
  ],
  minimum: [
    "SELECT MIN({number}) FROM {things}",
    "What is the lowest {number} of any {thing}?",
    "Give the minimum {number} among {things}.",
  ],
  total: [
    "SELECT SUM({number}) FROM {things}",
    "What is the total {number} of all {things}?",
    "Add up the {number} of every {thing}.",
  ],
  average: [
    "SELECT AVG({number}) FROM {things}",
    "What is the average {number} of the {things}?",
    "Give the mean {number} over all {things}.",
  ],
  number_of_one: [
    "SELECT {number} FROM {things} WHERE {label} = '{name}'",
    "What is the {number} of the {thing} {name}?",
    "Give the {number} of the {thing} called {name}.",
  ],
  category_of_one: [
    "SELECT {category} FROM {things} WHERE {label} = '{name}'",
    "What is the {category} of the {thing} {name}?",
    "Which {category} does the {thing} called {name} have?",
  ],
  one_by_number: [
    "SELECT {label} FROM {things} WHERE {number} = {exact}",
    "Which {thing} has {number} {exact}?",
    "Name the {thing} whose {number} is {exact}.",
  ],
};

/** One table, with sorting, grouping or two steps. */
const MEDIUM: Record<string, Template> = {
  highest: [
    "SELECT {label} FROM {things} ORDER BY {number} DESC LIMIT 1",
    "Which {thing} has the highest {number}?",
    "Name the {thing} with the greatest {number}.",
  ],
  lowest: [
    "SELECT {label} FROM {things} ORDER BY {number} LIMIT 1",
    "Which {thing} has the lowest {number}?",
    "Name the {thing} with the smallest {number}.",
  ],
  top: [
    "SELECT {label} FROM {things} ORDER BY {number} DESC LIMIT {few}",
    "Name the {few} {things} with the highest {number}, highest first.",
    "List the top {few} {things} by {number}, in descending order.",
  ],
  list_above: [
    "SELECT {label} FROM {things} WHERE {number} > {nearTop}",
    "Which {things} have {number} above {nearTop}?",
    "Name the {things} with {number} greater than {nearTop}.",
  ],
  count_between: [
    "SELECT COUNT(*) FROM {things} WHERE {number} BETWEEN {low} AND {high}",
    "How many {things} have {number} between {low} and {high}, inclusive?",
    "Count the {things} with {number} from {low} to {high}.",
  ],
  count_two_conditions: [
    "SELECT COUNT(*) FROM {things} WHERE {category} = '{value}' AND {number} > {under}",
    "How many {things} have {category} {value} and {number} above {under}?",
    "Count the {things} with {number} greater than {under} whose {category} is {value}.",
  ],
  total_in_category: [
    "SELECT SUM({number}) FROM {things} WHERE {category} = '{value}'",
    "What is the total {number} of {things} with {category} {value}?",
    "Add up the {number} of the {things} whose {category} is {value}.",
  ],
  average_in_category: [
    "SELECT AVG({number}) FROM {things} WHERE {category} = '{value}'",
    "What is the average {number} of {things} with {category} {value}?",
    "For {things} whose {category} is {value}, give the mean {number}.",
  ],
  highest_in_category: [
    "SELECT {label} FROM {things} WHERE {category} = '{value}' ORDER BY {number} DESC LIMIT 1",
    "Which {thing} with {category} {value} has the highest {number}?",
    "Among {things} whose {category} is {value}, name the one with the greatest {number}.",
  ],
  commonest_category: [
    "SELECT {category} FROM {things} GROUP BY {category} ORDER BY COUNT(*) DESC LIMIT 1",
    "What is the most common {category} among {things}?",
    "Which {category} do the most {things} have?",
  ],
  count_per_category: [
    "SELECT {category}, COUNT(*) FROM {things} GROUP BY {category}",
    "Give each {category} and its number of {things}.",
    "List every {category} with how many {things} have it.",
  ],
};

/** Joins and subqueries. `{things}` are always the items here. */
const HARD: Record<string, Template> = {
  owner_of_one: [
    "SELECT {owners}.{ownerLabel} FROM {joined} WHERE {things}.{label} = '{name}'",
    "Name the {owner} of the {thing} {name}.",
    "Which {owner} does the {thing} called {name} belong to?",
  ],
  count_of_owner: [
    "SELECT COUNT(*) FROM {joined} WHERE {owners}.{ownerLabel} = '{ownerName}'",
    "How many {things} does the {owner} {ownerName} have?",
    "Count the {things} of the {owner} called {ownerName}.",
  ],
  total_of_owner: [
    "SELECT SUM({number}) FROM {joined} WHERE {owners}.{ownerLabel} = '{ownerName}'",
    "What is the total {number} of the {things} of the {owner} {ownerName}?",
    "Add up the {number} of the {things} that belong to the {owner} called {ownerName}.",
  ],
  count_by_owner_category: [
    "SELECT COUNT(*) FROM {joined} WHERE {ownerCategory} = '{ownerValue}'",
    "How many {things} belong to {owners} with {ownerCategory} {ownerValue}?",
    "Count the {things} whose {owner} has {ownerCategory} {ownerValue}.",
  ],
  owner_of_highest: [
    "SELECT {owners}.{ownerLabel} FROM {joined} ORDER BY {number} DESC LIMIT 1",
    "Name the {owner} of the {thing} with the highest {number}.",
    "Which {owner} has the {thing} with the greatest {number}?",
  ],
  busiest_owner: [
    "SELECT {owners}.{ownerLabel} FROM {joined} GROUP BY {owners}.id ORDER BY COUNT(*) DESC LIMIT 1",
    "Which {owner} has the most {things}?",
    "Name the {owner} with the largest number of {things}.",
  ],
  idle_owner: [
    "SELECT {ownerLabel} FROM {owners} WHERE id NOT IN (SELECT {link} FROM {things})",
    "Which {owner} has no {things}?",
    "Name the {owner} without any {things}.",
  ],
  count_above_average: [
    "SELECT COUNT(*) FROM {things} WHERE {number} > (SELECT AVG({number}) FROM {things})",
    "How many {things} have {number} above the average?",
    "Count the {things} whose {number} is greater than the mean.",
  ],
  count_above_one: [
    "SELECT COUNT(*) FROM {things} WHERE {number} > (SELECT {number} FROM {things} WHERE {label} = '{name}')",
    "How many {things} have higher {number} than the {thing} {name}?",
    "Count the {things} whose {number} exceeds that of the {thing} called {name}.",
  ],
  best_category: [
    "SELECT {category} FROM {things} GROUP BY {category} ORDER BY AVG({number}) DESC LIMIT 1",
    "Which {category} of {things} has the highest average {number}?",
    "Name the {category} whose {things} have the greatest mean {number}.",
  ],
};

export const TEMPLATES: Record<Difficulty, Record<string, Template>> = { easy: EASY, medium: MEDIUM, hard: HARD };
