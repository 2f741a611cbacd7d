import type { VNode } from "preact";
import type { Training, TrainingStep } from "../../store/trainings.ts";
import { decimal, formatOf, inWords, percent } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { Fold } from "../ui/long-text.tsx";
import { Section } from "../ui/page.tsx";
import { Chart, type Curve } from "./chart.tsx";

export function TrainingCurves({ training, steps }: { training: Training; steps: TrainingStep[] }): VNode {
  const { validations, metric } = training;

  function curve(title: string, pick: (step: TrainingStep) => number | undefined, format = decimal): Curve {
    const known = steps.filter((step) => typeof pick(step) === "number");
    return { title, format, steps: known.map(({ step }) => step), values: known.map((step) => pick(step)!) };
  }

  const heldOut: Curve = {
    title: `Validation ${metric ?? "score"}`,
    format: formatOf(metric),
    steps: validations.map(({ step }) => step),
    values: validations.map(({ value }) => value),
  };
  const main = [
    heldOut,
    curve("Reward", ({ reward }) => reward),
    curve("Loss", ({ loss }) => loss),
    curve("KL to the start", ({ kl }) => kl),
  ];
  const names = new Set(steps.flatMap(({ metrics }) => Object.keys(metrics ?? {})));
  const further = [
    curve("Accuracy of rollouts", ({ accuracy }) => accuracy, percent),
    curve("Gradient norm", ({ gradNorm }) => gradNorm),
    curve("Learning rate", ({ learningRate }) => learningRate),
    curve("Sampler's logprobs less trainer's", ({ logprobGap }) => logprobGap),
    ...[...names].map((name) => curve(inWords(name), ({ metrics }) => metrics?.[name])),
  ];
  const evals = validations.filter(({ run }) => run);
  return (
    <Section title="Curves" note={steps.length === 0 ? "They begin after the first step." : "By optimiser step."}>
      {charts(main)}
      {steps.length > 0 && <Fold summary="More curves">{charts(further)}</Fold>}
      {evals.length > 0 && (
        <Fold summary="The evals behind the validation curve">
          <div class="row">
            {evals.map(({ step, run, value }) => (
              <a key={step} class="button" href={pathTo(["runs", run!])}>
                Step {step}: {heldOut.format(value)}
              </a>
            ))}
          </div>
        </Fold>
      )}
    </Section>
  );
}

function charts(curves: Curve[]): VNode {
  return (
    <div class="charts">
      {curves
        .filter(({ steps }) => steps.length > 0)
        .map((curve) => (
          <Chart key={curve.title} curve={curve} />
        ))}
    </div>
  );
}
