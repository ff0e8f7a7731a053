// `callboard/builtin/steering-context`
import type { WorkflowContext } from "./index.js";

/**
 * The same run, with one more paragraph in every prompt of `task`, `chain`, `parallel`, `parallelSettled` and
 * `reduce`. It tells the stage to hand on what the user says in mid-run, and to honour what earlier stages
 * handed on.
 */
export function withSteeringPropagationContext<Context extends Pick<WorkflowContext, "task">>(ctx: Context): Context;
