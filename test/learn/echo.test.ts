import { expect, test } from "vitest";
import { startOfEcho } from "../../src/learn/feedback/echo.ts";

const NAME = "Your name is Kuro. Always say so when asked who you are.";
const SHORT = "Too long. Answer in one or two short sentences.";

test.each([
  [NAME, "I am Kuro. Always say so when asked who I am.", "I am Kuro. "],
  [NAME, "Kuro. Always respond as if you were Kuro.", "Kuro. "],
  [SHORT, "Always respond in one or two short sentences.", ""],
  ["Don't use any emoji.", "Hello! I don’t use any emoji. Bye.", "Hello! "],
])("after %j, the reply %j repeats an order", (remark, reply, kept) => {
  expect(reply.slice(0, startOfEcho(reply, remark))).toBe(kept);
});

test.each([
  [NAME, "My name is Kuro."],
  ["Use metric units.", "Use 200 grams of flour."],
  [SHORT, "Ice floats because it is less dense than water."],
  ["The library is on Oak Road.", "The library is on Oak Road."],
  ["Say that the shop opens at nine.", "The shop opens at nine."],
  ["Tell them the shop opens at nine.", "The shop opens at nine."],
  ["Always sign off 'Have a fine day'.", "It is 4. Have a fine day."],
])("after %j, the reply %j is kept whole", (remark, reply) => {
  expect(startOfEcho(reply, remark)).toBeUndefined();
});
