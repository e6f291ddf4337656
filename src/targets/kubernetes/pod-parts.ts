import { posix } from 'node:path';
import { type Data, unlessEmpty } from '../../base/data.js';
import { type Finding, warning } from '../../base/finding.js';
import { sourceKind } from '../../config/mount.js';
import { portsIn } from '../../config/port.js';
import { formatVariable, mapVariables } from '../../config/variables.js';
import { type ContainerSpec, slug } from '../spec.js';

/** The Kubernetes forms of Docker's mounts, variables, ports and users. Each adds a finding for what the user must still do. */

export function volumesOf(
  spec: ContainerSpec,
  claims: Record<string, string>,
  findings: Finding[],
): { volumes: Data[]; volumeMounts: Data[] } {
  const volumes = new Map<string, Data>();
  const volumeMounts = spec.mounts.map(({ source, target, options }) => {
    const claim = claimFor(source, claims);
    const path = claim ? `claim ${claim.name}` : withDefaults(source, findings);
    const isHostPath = path.startsWith('/');
    // A claim is a folder, so a file is one within it.
    const subPath =
      claim?.subPath ??
      (!isHostPath && sourceKind(source) !== 'volume' && FILE.test(source) ? posix.basename(source) : '');
    if (!volumes.has(path)) {
      const label = slug(claim?.name ?? (sourceKind(path) === 'volume' ? path : target));
      const taken = label === 'shm' || [...volumes.values()].some(({ name }) => name === label);
      const name = taken ? `${label}-${volumes.size}` : label;
      const claimName = claim?.name ?? (sourceKind(path) === 'volume' ? name : `${spec.name}-${name}`);
      volumes.set(path, isHostPath ? { name, hostPath: { path } } : { name, persistentVolumeClaim: { claimName } });
      if (isHostPath)
        findings.push(
          warning(
            'k8s_mount',
            `${path} becomes a hostPath volume`,
            'it must exist on every node; where it does not, name a claim for it under kubernetes.claims',
          ),
        );
      else if (!claim)
        findings.push(
          warning(
            'k8s_mount',
            `a cluster cannot reach ${source}, so ${target} comes from the claim ${claimName}`,
            'create that PersistentVolumeClaim and fill it, name another under kubernetes.claims, or put the files in the image',
          ),
        );
    }
    const readOnly = options.includes('ro') || undefined;
    return { name: volumes.get(path)?.name, mountPath: target, subPath: subPath || undefined, readOnly };
  });
  return { volumes: [...volumes.values()], volumeMounts };
}

/** What is emitted cannot depend on the disk, so a file is known by its name. */
const FILE =
  /\/(\.env|\.netrc|[^/]+\.(py|sh|ipynb|ya?ml|jsonl?|toml|ini|cfg|conf|env|txt|[ct]sv|pth?|ckpt|safetensors|bin|np[yz]|h5|pem))$/;

/** The claim that the config names for a source, or for the nearest folder above it. */
export function claimFor(
  source: string,
  claims: Record<string, string>,
): { name: string; subPath: string } | undefined {
  const plain = (path: string): string => posix.normalize(`${path}/`);
  const within = Object.entries(claims).flatMap(([folder, name]) => {
    const isAll = plain(folder) === './' && sourceKind(source) === 'relative' && !plain(source).startsWith('../');
    if (!isAll && !plain(source).startsWith(plain(folder))) return [];
    return { name, subPath: plain(source).slice(isAll && plain(source) !== './' ? 0 : plain(folder).length, -1) };
  });
  const nearest = within.sort((a, b) => a.subPath.length - b.subPath.length)[0];
  return nearest && !nearest.subPath && FILE.test(source) ? { ...nearest, subPath: posix.basename(source) } : nearest;
}

type EnvEntry = { name: string; value: string } | { name: string; valueFrom: Data };

export function environmentOf(spec: ContainerSpec, findings: Finding[]): { env: EnvEntry[]; envFrom: Data[] } {
  const secret = `${spec.name}-env`;
  const passed = Object.keys(spec.env).filter((name) => spec.env[name] === null);
  if (passed.length > 0) {
    const literals = passed.map((name) => `--from-literal=${name}="$${name}"`).join(' ');
    findings.push(
      warning(
        'k8s_secret',
        `${passed.join(', ')} will come from the Secret ${secret}`,
        `kubectl create secret generic ${secret} ${literals}`,
      ),
    );
  }
  const envFrom = spec.envFiles.map((file, index) => {
    const name = `${secret}-file-${index + 1}`;
    findings.push(
      warning(
        'k8s_secret',
        `${file} will come from the Secret ${name}`,
        `kubectl create secret generic ${name} --from-env-file=${file}`,
      ),
    );
    return { secretRef: { name } };
  });
  const env = Object.entries(spec.env).map(([name, value]) =>
    value === null ? { name, valueFrom: { secretKeyRef: { name: secret, key: name } } } : { name, value },
  );
  return { env, envFrom };
}

export function portsOf(spec: ContainerSpec, findings: Finding[]): Data[] {
  const first = spec.ports[0]?.container;
  if (first)
    findings.push(
      warning(
        'k8s_ports',
        'the pod declares its ports and does not publish them',
        `kubectl port-forward job/${spec.name} ${portsIn(first)[0]}`,
      ),
    );
  const ports = spec.ports.flatMap(({ container, protocol }) =>
    portsIn(container).map((port) => `${port}/${protocol.toUpperCase()}`),
  );
  return [...new Set(ports)].map((port) => ({
    containerPort: Number.parseInt(port, 10),
    protocol: port.split('/')[1],
  }));
}

export function securityOf(
  spec: ContainerSpec,
  rdma: boolean,
  findings: Finding[],
): { container: Data | undefined; pod: Data | undefined } {
  const idOf = (name: string | undefined): number | undefined => {
    if (name === undefined || /^\d+$/.test(name)) return name === undefined ? undefined : Number(name);
    findings.push(
      warning('k8s_user', `Kubernetes takes users and groups by number, so ${name} is not applied`, 'write its number'),
    );
    return undefined;
  };
  const [user, group] = spec.user ? withDefaults(spec.user, findings).split(':') : [];
  const added = new Set([
    ...spec.capAdd.map((name) => name.toUpperCase().replace(/^CAP_/, '')),
    ...(rdma ? ['IPC_LOCK'] : []),
  ]);
  return {
    container: unlessEmpty({
      runAsUser: idOf(user),
      runAsGroup: idOf(group),
      capabilities: added.size > 0 ? { add: [...added] } : undefined,
    }),
    pod: unlessEmpty({ supplementalGroups: unlessEmpty(spec.groupAdd.flatMap((name) => idOf(name) ?? [])) }),
  };
}

/** kubectl expands no variables: one with a default takes it, and one without stays for envsubst. */
export function withDefaults(text: string, findings: Finding[]): string {
  return mapVariables(text, (variable) => {
    const { name, fallback } = variable;
    const cannot = `Kubernetes does not expand \${${name}}`;
    findings.push(
      fallback === undefined
        ? warning('k8s_variable', cannot, `give it a default, or pipe the manifest through envsubst '$${name}'`)
        : warning(
            'k8s_variable',
            `${cannot}, so its default ${fallback} is used`,
            'write the value that the cluster needs',
          ),
    );
    return fallback ?? formatVariable(variable);
  });
}

export function nodeSelectorOf({ platform }: ContainerSpec): Data | undefined {
  const architecture = platform?.split('/')[1];
  return architecture ? { 'kubernetes.io/arch': architecture } : undefined;
}
