import { EXIT, type Finding, failure, info, TrainrunError, warning } from '../base/finding.js';
import { formatDuration } from '../base/units.js';
import { suggest } from '../base/words.js';
import { type Draft, draftData, provisionalJob } from '../config/draft.js';
import { type Job, WATCHED } from '../config/job.js';
import { jobOf } from '../config/parse.js';
import { measurementOf } from '../measure/measurement.js';
import type { LoaderReport, Reports } from '../measure/report.js';
import { ignoreRuntimeError } from '../runtime/errors.js';
import type { InstanceState } from '../runtime/runtime.js';
import { cannotTune } from '../tune/cannot-tune.js';
import { ceilingsOf, needsWith } from '../tune/needs.js';
import { type Outcome, outcomeOf, type Tuned } from '../tune/outcome.js';
import { nextTrial } from '../tune/search.js';
import { ofRanks, type Settings, type Trial, waitShareOf } from '../tune/trials.js';
import { ORDER_FILE } from './probe.js';
import { type ProbedRun, prepareProbedRun, withProbedRun } from './probed-run.js';
import type { Session } from './session.js';

export interface TuneOptions {
  /** A name in the config. Default: the loader that trains. */
  loader?: string | undefined;
  seconds?: number | undefined;
  liveMounts?: boolean | undefined;
}

const USUAL_SECONDS = 900;
const POLL_SECONDS = 0.3;
/** A script that ends before the trials do is started again. */
const MOST_STARTS = 8;
/** A trial that takes this many times as long as the first, and a minute, is hung. */
const PATIENCE = 20;

/** Tries settings of one loader inside the running script, until the best is known. */
export async function tuneJob(session: Session, draft: Draft, options: TuneOptions): Promise<Outcome> {
  const described = provisionalJob(draft);
  const loader = selectorOf(draft, described, options.loader);
  const prepared = await prepareProbedRun(session, { ...described, nodes: 1 }, draft.secrets, options.liveMounts);
  const tuning = new Tuning(session, draft, options.seconds ?? USUAL_SECONDS);
  for (let start = 0; start < MOST_STARTS && !tuning.isOver; start++) {
    const settings = { seconds: tuning.seconds, shortens: true, tuning: { loader, firstOrder: tuning.order } };
    await withProbedRun(session, prepared, settings, (run) => tuning.follow(run, start > 0));
  }
  const outcome = tuning.outcome();
  const oneNode = info('tuned_one_node', `it ran on one node of ${described.nodes}, where steps may be shorter`, '');
  return { ...outcome, findings: [...outcome.findings, ...(described.nodes > 1 ? [oneNode] : [])] };
}

/** The probe knows a loader by its batch size and its workers. */
function selectorOf(draft: Draft, { loaders }: Job, name: string | undefined): string {
  if (name === undefined) return '';
  const known = draft.config && draftData(draft).loaders ? loaders : [];
  const loader = known.find((one) => one.name === name);
  if (loader) return `${loader.batch_size} ${loader.num_workers}`;
  const fix =
    known.length > 0
      ? suggest(
          name,
          known.map((one) => one.name),
        )
      : 'trainrun measure --write names them';
  throw failure('usage', `the config has no loader ${name}`, fix);
}

class Tuning {
  isOver = false;
  private readonly trials: Trial[] = [];
  private notes: Finding[] = [];
  private tuned: Tuned | undefined;
  /** undefined for the first, which has the script's own. */
  private wanted: Settings | undefined;
  private patienceSeconds = Number.POSITIVE_INFINITY;
  private spentSeconds = 0;

  constructor(
    private readonly session: Session,
    private readonly draft: Draft,
    readonly seconds: number,
  ) {}

  /** As the probe reads it. */
  get order(): string {
    const { wanted, trials } = this;
    return wanted ? `${trials.length} ${wanted.workers} ${wanted.prefetch} ${Number(wanted.guard)}\n` : '';
  }

  /** Runs trials until there are no more, or the script ends. */
  async follow(run: ProbedRun, isRestart: boolean): Promise<void> {
    const { clock } = this.session;
    const [start, before] = [clock.now(), this.trials.length];
    for (let orderedAt: number | undefined; ; ) {
      const { reports, state } = await run.look(POLL_SECONDS);
      const loaders = reports.processes.flatMap((one) => one.loaders.filter(({ tuning }) => tuning));
      const ranks = Math.max(1, ...reports.processes.map((one) => one.local_ranks ?? one.world ?? 1));
      if (loaders[0] && loaders.length >= ranks) {
        this.tuned ??= this.describe(reports, loaders[0], loaders.length);
        orderedAt ??= clock.now();
      }
      const waited = orderedAt === undefined ? 0 : (clock.now() - orderedAt) / 1000;
      if (this.tuned && orderedAt !== undefined && this.take(loaders, isRestart)) {
        if (this.trials.length === 1) this.patienceSeconds = 60 + PATIENCE * waited;
        orderedAt = clock.now();
        if (!this.isOver && state.running) await run.instance.putFile(ORDER_FILE, this.order).catch(ignoreRuntimeError);
        if (!this.isOver && state.running) continue;
      }
      const isLate = this.spentSeconds + (clock.now() - start) / 1000 > this.seconds;
      if (state.running && !this.isOver && !isLate && waited < this.patienceSeconds) continue;

      this.spentSeconds += (clock.now() - start) / 1000;
      const crashed = !state.running && state.exitCode !== 0;
      const { writes } = await run.finish(state, this.trials.length === 0 && (crashed || !reports.sawPython));
      this.notes = [...this.notes.filter(({ code }) => code !== 'writes_dropped'), ...writes];
      if (this.trials.length === 0)
        throw new TrainrunError([cannotTune(reports, state, this.seconds), ...writes], EXIT.finding);
      if (!this.isOver) this.interrupted(state, isLate, this.trials.length === before);
      return;
    }
  }

  outcome(): Outcome {
    const outcome = outcomeOf(this.trials, this.tuned as Tuned);
    const unfinished = warning(
      'partial',
      'the script kept ending before the trials did, so some were not run',
      'give it more epochs or steps',
    );
    return { ...outcome, findings: [...outcome.findings, ...this.notes, ...(this.isOver ? [] : [unfinished])] };
  }

  /** Whether every rank has finished the trial, or one has failed it. */
  private take(loaders: LoaderReport[], isRestart: boolean): boolean {
    const results = loaders.map(({ tuning }) => tuning?.trials.findLast(({ number }) => number === this.trials.length));
    const failed = results.find((one) => one?.error)?.error;
    const timings = results.flatMap((one) => one?.timing ?? []);
    if (!failed && (timings.length === 0 || timings.length < loaders.length)) return false;
    const timing = failed ? undefined : ofRanks(timings);
    this.add({
      timing: timing && { ...timing, reread: timing.reread || isRestart },
      error: failed && `the loader raised ${failed.slice(0, 60)}`,
    });
    return true;
  }

  private add(result: Pick<Trial, 'timing' | 'error'>): void {
    const tuned = this.tuned as Tuned;
    const { workers, prefetch, guard } = this.wanted ?? tuned.current;
    const { timing } = result;
    this.trials.push({ workers, prefetch, guard, ...result });
    this.session.emit({
      type: 'trial',
      workers,
      prefetch,
      guard,
      rate: timing?.rate,
      waitShare: timing && waitShareOf(timing),
    });
    this.wanted = nextTrial(this.trials, tuned);
    this.isOver = this.wanted === undefined;
  }

  /** A trial that had the script to itself from the start, and still gave nothing, is not tried again. */
  private interrupted({ running, exitCode }: InstanceState, isLate: boolean, wasFirst: boolean): void {
    if (isLate) {
      this.isOver = true;
      this.notes.push(
        warning(
          'timeout',
          `after ${formatDuration(this.seconds)}, some trials had not run`,
          'allow longer with --timeout',
        ),
      );
    } else if (running) this.add({ error: 'the loop hung' });
    else if (wasFirst)
      this.add({
        error:
          exitCode === 0 ? 'the script ended before it could be timed' : `the script failed with exit code ${exitCode}`,
      });
  }

  private describe(reports: Reports, report: LoaderReport, ranks: number): Tuned {
    const { draft, session } = this;
    const { patch, tuned: loader = 'train' } = measurementOf(draft, { reports, peaks: {}, ended: false });
    const described = provisionalJob(draft);
    // A config that describes this loader knows more than four batches have shown, such as what the loop keeps.
    const isDescribed = described.loaders.some(
      ({ name, batch_size, sample }) =>
        name === loader && batch_size === report.batch_size && sample.some(({ bytes }) => bytes > 0),
    );
    const measured = jobOf(draft.config, [...draft.overrides, { origin: 'the measurement', patch }]);
    const job = isDescribed
      ? { ...described, model_memory: described.model_memory ?? measured.model_memory }
      : measured;
    const ceilings = ceilingsOf(job, session.runtime.host);
    const needs: Tuned['needs'] = (settings) => needsWith(job, loader, settings);
    session.emit({ type: 'tuning', loader, cores: report.tuning?.cores ?? 1, ranks });
    return {
      loader,
      isStream: report.tuning?.stream ?? false,
      current: { workers: report.num_workers, prefetch: report.prefetch_factor, guard: false },
      cores: (report.tuning?.cores ?? 1) / ranks,
      mayGuard: !job.guard,
      needs,
      fits(settings) {
        const needed = needs(settings);
        return WATCHED.every((name) => (needed[name] ?? 0) <= (ceilings[name] ?? Number.POSITIVE_INFINITY));
      },
    };
  }
}
