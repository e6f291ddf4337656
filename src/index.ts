export { type Finding, type Severity, TrainrunError } from './base/finding.js';
export { type EmitOptions, emit } from './emit/emit.js';
export { type ContainerSpec, containerSpec } from './emit/spec.js';
export type { Emitted } from './emit/target.js';
export type { Field, Host, Job, Loader, Target } from './job/job.js';
export { parseJob } from './job/parse.js';
export { type Fit, type FitOption, fit } from './sizing/fit.js';
export { type Limit, type Plan, plan } from './sizing/plan.js';
export type { ResourceName, Term } from './sizing/resource.js';
