// Means with 95% intervals, in one pass and constant memory. The unit of chance is a cluster of tasks.

export interface Estimate {
  mean: number;
  /** Null where the data say nothing about the spread, as with a single cluster. */
  interval: [number, number] | null;
}

/** The clusters of one size: how many, and the mean and the squared deviations of their sums. */
interface SizeClass {
  count: number;
  mean: number;
  squares: number;
}

/** Values that arrive cluster by cluster. */
export class ClusteredMean {
  /** How many values, and in how many clusters. */
  count = 0;
  clusters = 0;
  min = Infinity;
  max = -Infinity;
  #sum = 0;
  #open = { key: "", size: 0, sum: 0 };
  readonly #bySize = new Map<number, SizeClass>();

  /** The values of one cluster must come together. */
  add(cluster: string, value: number): void {
    if (cluster !== this.#open.key) this.#closeCluster(cluster);
    if (this.#open.size++ === 0) this.clusters++;
    this.#open.sum += value;
    this.#sum += value;
    this.count++;
    this.min = Math.min(this.min, value);
    this.max = Math.max(this.max, value);
  }

  get mean(): number {
    return this.#sum / this.count;
  }

  /** The mean's variance by the jackknife, leaving out a cluster at a time. It holds up with few, uneven clusters. */
  variance(): number {
    this.#closeCluster("");
    if (this.min === this.max) return 0;
    let total = 0;
    for (const [size, { count, mean, squares }] of this.#bySize) {
      total += (squares + count * (mean - size * this.mean) ** 2) / (this.count - size) ** 2;
    }
    return (total * (this.clusters - 1)) / this.clusters;
  }

  #closeCluster(nextKey: string): void {
    const { size, sum } = this.#open;
    this.#open = { key: nextKey, size: 0, sum: 0 };
    if (size === 0) return;
    const sized = this.#bySize.get(size) ?? { count: 0, mean: 0, squares: 0 };
    const step = sum - sized.mean;
    sized.mean += step / ++sized.count;
    sized.squares += step * (sum - sized.mean);
    this.#bySize.set(size, sized);
  }
}

/** Values from 0 to 1 get Wilson's interval, so that 5 of 5 is no certainty. Others get Student's. */
export function estimate(values: ClusteredMean): Estimate {
  const { mean, clusters } = values;
  if (clusters < 2) return { mean, interval: null };
  const t = studentCritical(clusters - 1);
  const variance = values.variance();
  if (values.min < 0 || values.max > 1) return { mean, interval: around(mean, t * Math.sqrt(variance)) };
  // The number of coin tosses that would vary as much.
  const tosses = variance > 1e-24 ? (mean * (1 - mean)) / variance : clusters;
  const pull = t ** 2 / tosses;
  const [low, high] = around(mean + pull / 2, Math.sqrt(pull * mean * (1 - mean) + pull ** 2 / 4));
  return { mean, interval: [Math.max(0, low / (1 + pull)), Math.min(1, high / (1 + pull))] };
}

/** For values that are each a cluster of their own. */
export function estimateOfEach(values: readonly number[]): Estimate {
  const mean = new ClusteredMean();
  for (const [index, value] of values.entries()) mean.add(String(index), value);
  return estimate(mean);
}

/**
 * For paired differences of scores that span `range`. The variance gains that of one more task that differs by the
 * whole range, as in Agresti and Min's interval, so that three wins in three tasks prove nothing.
 */
export function estimateDifference(differences: ClusteredMean, range: number): Estimate {
  const { mean, clusters, count } = differences;
  if (clusters < 2) return { mean, interval: null };
  const variance = differences.variance() + (range / count) ** 2;
  return { mean, interval: around(mean, studentCritical(clusters - 1) * Math.sqrt(variance)) };
}

function around(centre: number, radius: number): [number, number] {
  return [centre - radius, centre + radius];
}

/** The chance that at least one of `k` rollouts passes, drawn without replacement from `n` of which `passed` did. */
export function passAt(k: number, n: number, passed: number): number {
  let allFail = 1;
  for (let drawn = 0; drawn < k; drawn++) allFail *= Math.max(0, n - passed - drawn) / (n - drawn);
  return 1 - allFail;
}

/** The t that Student's distribution stays within, either side, 95% of the time. */
export function studentCritical(degrees: number): number {
  let [low, high] = [0, Math.PI / 2];
  for (let step = 0; step < 50; step++) {
    const angle = (low + high) / 2;
    if (centralMass(angle, degrees) < 0.95) low = angle;
    else high = angle;
  }
  return Math.sqrt(degrees) * Math.tan(low);
}

/** P(|T| < √degrees · tan(angle)), by the finite series for whole degrees of freedom. */
function centralMass(angle: number, degrees: number): number {
  const odd = degrees % 2;
  const cosine = Math.cos(angle);
  let series = 0;
  for (let power = odd, term = cosine ** odd; power < degrees - 1 && term > 1e-18; power += 2) {
    series += term;
    term *= (cosine * cosine * (power + 1)) / (power + 2);
  }
  return odd ? (angle + Math.sin(angle) * series) / (Math.PI / 2) : Math.sin(angle) * series;
}
