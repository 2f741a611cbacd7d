// Calls a second with recording on and a stub upstream, beside verifiers' interception server.
import { isDeepStrictEqual } from "node:util";
import { loadRenderer } from "../src/render/load-renderer.ts";
import { REPLY, startAgent } from "./gateway-agent.ts";
import { type Recorded, type Server, type Setup, withTurnloom, withVerifiers } from "./gateway-servers.ts";
import { withScratch } from "./programs.ts";
import { replyText, writeQwen3Folder } from "./qwen3.ts";
import { openConnection, type Respond, withStub } from "./raw-http.ts";
import { median, type Row } from "./row.ts";
import { chatResponse, vllmStub } from "./stub-models.ts";

/** Conversations grow a turn at a time. The calls that have `from` to `to` turns of history are timed. */
interface Case {
  turns: number;
  from: number;
  to: number;
  conversations: number;
}

const CASES: Case[] = [
  { turns: 1, from: 1, to: 1, conversations: 256 },
  { turns: 20, from: 15, to: 25, conversations: 32 },
  { turns: 100, from: 85, to: 115, conversations: 8 },
];
const CONNECTIONS = [2, 4, 8, 16, 32];
const ROUNDS = 3;
/** A round repeats its batch until this much is timed, so that a fast server is not judged on a few milliseconds. */
const LEAST_SECONDS = 0.5;
const MOST_BATCHES = 10;

interface Work extends Case {
  firstTask: number;
}

let tasksUsed = 0;

/** A server never sees a task twice, so no cache of encodings flatters it. */
function withFreshTasks(work: Case): Work {
  const firstTask = tasksUsed;
  tasksUsed += MOST_BATCHES * work.conversations;
  return { ...work, firstTask };
}

interface Batch {
  seconds: number;
  recorded: Recorded[];
}

export async function run(): Promise<Row[]> {
  const relay = await withScratch((scratch) => compareServers({ scratch }, () => chatResponse(REPLY)));
  const tokens = await withScratch(async (scratch) => {
    const model = writeQwen3Folder(scratch);
    const { tokenizer } = await loadRenderer(model);
    const completion = await tokenizer.encode(replyText(REPLY));
    return compareServers({ scratch, model }, vllmStub(tokenizer, [...completion]));
  });
  return [...relay, ...tokens];
}

function compareServers(place: Omit<Setup, "stubUrl">, stub: Respond): Promise<Row[]> {
  const mode = place.model ? "tokens" : "relay";
  return withStub(stub, (stubUrl) => {
    const setup = { ...place, stubUrl };
    return withTurnloom(setup, (ours) => withVerifiers(setup, (theirs) => compare(mode, ours, theirs)));
  });
}

async function compare(mode: string, ours: Server, theirs: Server): Promise<Row[]> {
  const connections = { ours: await bestConnections(ours), theirs: await bestConnections(theirs) };
  const rows: Row[] = [];
  for (const work of CASES) {
    const rates = { ours: [] as number[], theirs: [] as number[] };
    for (let round = 0; round < ROUNDS; round++) {
      const fresh = withFreshTasks(work);
      const ourRound = await playRound(ours, fresh, connections.ours);
      const theirRound = await playRound(theirs, fresh, connections.theirs);
      if (!isDeepStrictEqual(ourRound.recorded, theirRound.recorded)) {
        throw new Error(`At ${work.turns} turns, the two servers recorded different tokens.`);
      }
      rates.ours.push(ourRound.rate);
      rates.theirs.push(theirRound.rate);
    }
    rows.push({
      name: "gateway",
      case: `${mode}, history of ${work.turns}, ${Math.min(connections.ours, work.conversations)} connections`,
      peer: `verifiers, ${Math.min(connections.theirs, work.conversations)} connections`,
      ours: median(rates.ours),
      theirs: median(rates.theirs),
      unit: "calls/s",
      ratio: median(rates.ours) / median(rates.theirs),
    });
  }
  return rows;
}

/** Warms the server up, and then tries each number. */
async function bestConnections(server: Server): Promise<number> {
  const work = { ...CASES[1]!, from: 1, to: 10 };
  await playRound(server, withFreshTasks(work), 8);
  const rates: number[] = [];
  for (const connections of CONNECTIONS) {
    rates.push((await playRound(server, withFreshTasks(work), connections)).rate);
  }
  return CONNECTIONS[rates.indexOf(Math.max(...rates))]!;
}

/** Gives calls a second, and the record of the first batch. */
async function playRound(
  server: Server,
  work: Work,
  connections: number,
): Promise<{ rate: number; recorded: Recorded[] }> {
  let { seconds, recorded } = await playBatch(server, work, connections);
  let batches = 1;
  for (; seconds < LEAST_SECONDS && batches < MOST_BATCHES; batches++) {
    const firstTask = work.firstTask + batches * work.conversations;
    seconds += (await playBatch(server, { ...work, firstTask }, connections)).seconds;
  }
  return { rate: (batches * work.conversations * (work.to - work.from + 1)) / seconds, recorded };
}

async function playBatch(server: Server, work: Work, connections: number): Promise<Batch> {
  const { from, to, conversations, firstTask } = work;
  const agents = (await server.open(conversations)).map((seat, index) => startAgent(seat, firstTask + index, to + 1));
  const pool = await Promise.all(Array.from({ length: connections }, () => openConnection(server.port)));
  async function advance(turns: number): Promise<number> {
    const waiting = agents.values();
    const start = performance.now();
    await Promise.all(
      pool.map(async (connection) => {
        for (const takeTurn of waiting) for (let turn = 0; turn < turns; turn++) await takeTurn(connection);
      }),
    );
    return (performance.now() - start) / 1000;
  }
  try {
    await advance(from);
    const seconds = await advance(to - from + 1);
    const recorded = await server.collect();
    for (const conversation of recorded) checkUnbroken(conversation, to + 1);
    return { seconds, recorded };
  } finally {
    for (const connection of pool) connection.close();
  }
}

/** A second branch would mean that a call did not extend the recorded conversation. */
function checkUnbroken({ calls, messages, branches }: Recorded, turns: number): void {
  if (calls === turns && messages === 2 * turns + 1 && branches === 1) return;
  throw new Error(`${turns} turns left ${calls} calls and ${messages} messages on ${branches} branches.`);
}
