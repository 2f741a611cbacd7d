/** `strftime` in local time and the C locale, with the flags of the GNU C library. */
import { spend } from "../limits.ts";
import { replaceEach } from "../python/text.ts";

const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MONTHS = "January February March April May June July August September October November December".split(" ");
const DAY_MS = 86_400_000;

const SHORTHANDS: Record<string, string> = {
  c: "%a %b %e %H:%M:%S %Y",
  D: "%m/%d/%y",
  F: "%Y-%m-%d",
  h: "%b",
  r: "%I:%M:%S %p",
  R: "%H:%M",
  T: "%H:%M:%S",
  x: "%m/%d/%y",
  X: "%H:%M:%S",
};

type Field = string | [value: number, width: number, fill?: string];

/** From zero. `day` is a calendar day written as midnight UTC. */
function dayOfYear(day: Date): number {
  return (day.getTime() - Date.UTC(day.getUTCFullYear(), 0, 1)) / DAY_MS;
}

function fieldsOf(now: Date): Record<string, Field> {
  const weekday = now.getDay();
  const sinceMonday = (weekday + 6) % 7;
  const hour = now.getHours();
  const today = new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate()));
  // An ISO week belongs to the year of its Thursday.
  const thursday = new Date(today.getTime() + (3 - sinceMonday) * DAY_MS);
  return {
    a: DAYS[weekday]!.slice(0, 3),
    A: DAYS[weekday]!,
    b: MONTHS[now.getMonth()]!.slice(0, 3),
    B: MONTHS[now.getMonth()]!,
    C: [Math.floor(now.getFullYear() / 100), 2],
    d: [now.getDate(), 2],
    e: [now.getDate(), 2, " "],
    f: [now.getMilliseconds() * 1000, 6],
    g: [thursday.getUTCFullYear() % 100, 2],
    G: [thursday.getUTCFullYear(), 1],
    H: [hour, 2],
    I: [hour % 12 || 12, 2],
    j: [dayOfYear(today) + 1, 3],
    k: [hour, 2, " "],
    l: [hour % 12 || 12, 2, " "],
    m: [now.getMonth() + 1, 2],
    M: [now.getMinutes(), 2],
    n: "\n",
    p: hour < 12 ? "AM" : "PM",
    P: hour < 12 ? "am" : "pm",
    s: [Math.floor(now.getTime() / 1000), 1],
    S: [now.getSeconds(), 2],
    t: "\t",
    u: [sinceMonday + 1, 1],
    U: [Math.floor((dayOfYear(today) + 7 - weekday) / 7), 2],
    V: [Math.floor(dayOfYear(thursday) / 7) + 1, 2],
    w: [weekday, 1],
    W: [Math.floor((dayOfYear(today) + 7 - sinceMonday) / 7), 2],
    y: [now.getFullYear() % 100, 2],
    Y: [now.getFullYear(), 1],
    // Python's clock has no time zone.
    z: "",
    Z: "",
    "%": "%",
  };
}

export function strftime(format: string, now: Date): string {
  spend(100);
  const fields = fieldsOf(now);
  return replaceEach(format, /%([-_0^]?)(.)/gs, (directive, flag: string, code: string) => {
    const shorthand = SHORTHANDS[code];
    const field = shorthand ? strftime(shorthand, now) : (fields[code] ?? directive);
    if (typeof field === "string") return flag === "^" ? field.toUpperCase() : field;
    const [value, width, fill = "0"] = field;
    return String(value).padStart(flag === "-" ? 0 : width, flag === "_" ? " " : flag === "0" ? "0" : fill);
  });
}
