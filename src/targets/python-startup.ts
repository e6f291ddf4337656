/** Shell commands after which every Python imports the sitecustomize in a folder of ours. The folder is a shell word. */

/** It keeps the image's own PYTHONPATH. */
export function pathCommand(folder: string): string {
  return `export PYTHONPATH=${folder}\${PYTHONPATH:+:$PYTHONPATH}`;
}

/**
 * Python looks in a zip file of its own before its library, whatever PYTHONPATH says. This also links that name to the
 * folder, unless it is taken, or is on a mount. It is only for a container's own root.
 */
export function startupCommands(folder: string): string {
  const link = `import os,sys;z=sys.path[0];os.stat(os.path.dirname(z)).st_dev==os.stat("/").st_dev and os.symlink("${folder}",z)`;
  return `python3 -ISc '${link}' 2>/dev/null; ${pathCommand(folder)}`;
}
