"""Starts trainrun's probe in every Python process of a measured job, then runs the image's own sitecustomize."""

import importlib.machinery
import importlib.util
import os
import sys


def _start_probe() -> None:
    try:
        import _trainrun_hooks

        _trainrun_hooks.install()
    except Exception:  # The script must run whatever happens to the probe.
        return


def _run_the_images_own() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec is not None and spec.loader is not None:
        module = importlib.util.module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


_start_probe()
_run_the_images_own()
