import type { Finding as CodedFinding } from './base/finding.js';

export { type Severity, TrainrunError } from './base/finding.js';
export type { FindingCode } from './base/finding-codes.js';
export type { Field, Host, Job, Loader, Target } from './config/job.js';
export { parseJob } from './config/parse.js';
export { type Fit, type FitOption, fit } from './sizing/fit.js';
export { type Limit, type Plan, plan } from './sizing/plan.js';
export type { Term } from './sizing/resource.js';
export type { ResourceName } from './sizing/resources.js';

/** A caller's own findings may have any code. Those that trainrun returns have a FindingCode. */
export type Finding = CodedFinding<string>;
export { type EmitOptions, emit } from './targets/emit.js';
export { type ContainerSpec, containerSpec } from './targets/spec.js';
export type { Emitted } from './targets/target.js';
