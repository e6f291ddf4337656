import { basename, dirname, join } from 'node:path';
import { itemsOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import { firstOf, foldersAbove } from '../nearby.js';
import { type ReadFile, unlessUnreadable } from '../subject.js';
import { type YamlFile, yamlFile } from './yaml-file.js';

const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml'];

interface Runtime {
  source: YamlFile;
  node: YamlNode;
}

/** What other files say of a manifest: Kustomize's patches, and Kubeflow's runtimes. */
export class ClusterFiles {
  private readonly completed = new Set<string>();
  private readonly searched = new Set<string>();
  private hasReadKustomizations = false;
  private runtimes: Map<string, Runtime> | undefined;

  constructor(
    private readonly files: string[],
    private readonly read: ReadFile,
  ) {}

  /** Whether the file is a patch, or a base to which some overlay adds a /dev/shm. */
  isCompletedElsewhere(file: string): boolean {
    const listed = this.hasReadKustomizations ? [] : this.files.filter((one) => KUSTOMIZATIONS.includes(basename(one)));
    this.hasReadKustomizations = true;
    const above = this.searched.has(dirname(file)) ? [] : foldersAbove(file, this.read);
    for (const folder of [...listed.map((one) => dirname(one)), ...above]) {
      if (!this.searched.has(folder)) this.notePatches(folder);
      this.searched.add(folder);
    }
    return this.completed.has(join(file));
  }

  runtime(name: string): Runtime | undefined {
    this.runtimes ??= new Map(
      this.files.flatMap((file) => {
        const text = /\.(md|sh)$/.test(file) ? '' : (firstOf([file], this.read)?.text ?? '');
        const source = /^kind: *\w*TrainingRuntime/m.test(text) && unlessUnreadable(() => yamlFile(file, text));
        if (!source) return [];
        return source.documents
          .filter((node) => textOf(nodeAt(node, 'kind'))?.endsWith('TrainingRuntime'))
          .map((node): [string, Runtime] => [textOf(nodeAt(node, 'metadata', 'name')) ?? '', { source, node }]);
      }),
    );
    return this.runtimes.get(name);
  }

  private notePatches(folder: string): void {
    const { text = '', patches = [], resources = [], components = [] } = this.kustomizationIn(folder) ?? {};
    for (const patch of patches) this.completed.add(patch);
    const parts = [...patches, ...this.filesUnder(components, 0)];
    const addsShm = [text, ...parts.map((part) => firstOf([part], this.read)?.text)].join().includes('/dev/shm');
    if (addsShm) for (const base of this.filesUnder(resources, 0)) this.completed.add(base);
  }

  private filesUnder(paths: string[], depth: number): string[] {
    return paths.flatMap((path) => {
      const inner = depth < 6 && !/\.(ya?ml|json)$/.test(path) ? this.kustomizationIn(path) : undefined;
      return inner ? [inner.file, ...inner.patches, ...this.filesUnder(inner.resources, depth + 1)] : path;
    });
  }

  private kustomizationIn(folder: string): Kustomization | undefined {
    const found = firstOf(
      KUSTOMIZATIONS.map((name) => join(folder, name)),
      this.read,
    );
    if (!found) return undefined;
    const root = unlessUnreadable(() => yamlFile(found.file, found.text))?.documents[0];
    const paths = (...keys: string[]): string[] =>
      keys
        .flatMap((key) => itemsOf(nodeAt(root, key)))
        .flatMap((item) => textOf(nodeAt(item, 'path') ?? item) ?? [])
        .filter((path) => !path.includes('\n'))
        .map((path) => join(folder, path));
    return {
      ...found,
      patches: paths('patches', 'patchesStrategicMerge', 'patchesJson6902'),
      resources: paths('resources', 'bases'),
      components: paths('components'),
    };
  }
}

interface Kustomization {
  file: string;
  text: string;
  patches: string[];
  resources: string[];
  components: string[];
}
