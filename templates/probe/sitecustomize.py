"""Starts trainrun's probe in every Python process of a measured job, then runs the image's own sitecustomize."""

import importlib.machinery
import importlib.util
import os
import sys

HOME = os.environ.get("TRAINRUN_HOME", "/.trainrun")


def _start_probe() -> None:
    # A copy of this file stands where Python looks without PYTHONPATH, and must find the rest.
    sys.path.append(HOME + "/probe")
    try:
        import _trainrun_hooks

        _trainrun_hooks.install(HOME)
    except Exception as fault:  # The script must run whatever happens to the probe.
        with open(HOME + "/reports/failed", "w") as file:
            file.write(type(fault).__name__ + " as it started, under Python " + sys.version.split()[0])
    finally:
        sys.path.pop()


def _run_the_images_own() -> None:
    elsewhere = [folder for folder in sys.path if not os.path.exists(os.path.join(folder, ".trainrun-probe"))]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec is not None and spec.loader is not None:
        module = importlib.util.module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


_start_probe()
if os.path.exists(HOME + "/probe/trainrun_guard.py"):
    importlib.import_module("trainrun_guard")
_run_the_images_own()
