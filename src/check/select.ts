import type { Job } from '../config/job.js';
import type { Subject } from './subject.js';

const SUPPORT =
  /(^|[/_-])(postgres\w*|pgvector|timescaledb|mysql|mariadb|mongo\w*|redis|valkey|memcached|elasticsearch|opensearch|clickhouse|minio|rabbitmq|kafka|zookeeper|etcd|nginx|traefik|caddy|envoy|proxyv2|grafana|prometheus|exporter|fluent\w*|tensorboard|mlflow|registry|db|database)($|[/:@_-])/i;
const TRAINING_IMAGE =
  /torch|cuda|nvcr\.io|rocm|huggingface|ultralytics|deepspeed|lightning|vllm|rayproject|mmdet|detectron|train/i;
const TRAINING_NAME = /train|fine-?tun|torch/i;
const TRAINING_COMMAND = /torchrun|torch\.distributed|accelerate launch|deepspeed|(train|finetune)\w*\.(py|sh)/;

/** The containers of one file that train. With `guess`, a lone container that might is taken too. */
export function trainingSubjects(subjects: Subject[], job: Job | undefined, guess: boolean): Subject[] {
  const candidates = subjects.filter((subject) => !isSupport(subject));
  const named = candidates.filter(
    ({ name, owner, image }) =>
      (job?.name !== undefined && [name, owner].includes(job.name)) || (image !== '' && image === job?.image),
  );
  const marked = candidates.filter(
    ({ name, owner, image, command, gpus }) =>
      gpus ||
      TRAINING_IMAGE.test(image) ||
      TRAINING_NAME.test(name) ||
      (candidates.length === 1 && TRAINING_NAME.test(owner ?? '')) ||
      TRAINING_COMMAND.test(command),
  );
  return [named, marked].find((found) => found.length > 0) ?? (guess && candidates.length === 1 ? candidates : []);
}

function isSupport({ name, image, command, gpus }: Subject): boolean {
  // The registry's host says nothing of what an image holds.
  const repository = image.replace(/^[^/]*[.:][^/]*\//, '');
  if (TRAINING_COMMAND.test(command)) return false;
  return (
    (SUPPORT.test(repository) && !TRAINING_IMAGE.test(repository)) ||
    (!gpus && (SUPPORT.test(name) || /^(tensorboard|mlflow)\b/.test(command)))
  );
}
