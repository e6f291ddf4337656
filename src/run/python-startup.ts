import { ignoreRuntimeError } from '../runtime/errors.js';
import type { Image, ResolvedSpec, Runtime } from '../runtime/runtime.js';

/** The two ways to have every Python of a job import a sitecustomize of ours. */

/**
 * Prints where each Python of an image looks for its standard library as a zip file. That is searched before the library
 * itself, whatever PYTHONPATH says and in any virtual environment, and is usually absent. A folder there works as well.
 */
const FIND_PYTHONS = `IFS=:
for prefix in $(echo "$PATH:" | sed 's|/bin/*:|:|g') /usr /usr/local /opt/* /opt/*/envs/* /root/* /root/*/envs/* /home/*/* \
  /home/*/*/envs/* /root/.pyenv/versions/* /root/.local/share/uv/python/*; do
  for found in "$prefix"/lib*/python3*/os.py; do
    [ -f "$found" ] && cd -P "\${found%/os.py}/.." || continue
    version=\${found%/os.py} && version=\${version##*/python3.}
    [ -e "python3$version.zip" ] || echo "$PWD/python3$version.zip"
  done
done`;

/** Folders to create, for a launcher that resets PYTHONPATH. None is in a mount. */
export async function startupFolders(runtime: Runtime, { image, mounts }: ResolvedSpec): Promise<string[]> {
  const script = { text: FIND_PYTHONS, arguments: [] };
  const found = await runtime.checkHost({ image, script, limits: {}, hostIpc: false }).catch(ignoreRuntimeError);
  return [...new Set(found?.match(/^\/.*\.zip$/gm))].filter(
    (folder) => !mounts.some(({ target }) => folder.startsWith(`${target}/`)),
  );
}

/** The job's variables with `folder` first on its PYTHONPATH. */
export function withPythonPath({ env }: ResolvedSpec, image: Image, folder: string): ResolvedSpec['env'] {
  return { ...env, PYTHONPATH: [folder, env.PYTHONPATH ?? image.env.PYTHONPATH].filter(Boolean).join(':') };
}
