"""The guard against stock PyTorch, through real workers. It runs under Docker's default limits."""

import collections
import contextlib
import gc
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import textwrap
import threading
import time
import unittest
from unittest import mock

import numpy
import torch
import trainrun_guard as guard
from batches import RandomBatches, describe
from torch.utils.data import DataLoader, IterableDataset

MiB = 2**20


@contextlib.contextmanager
def stock():
    process = multiprocessing.process.BaseProcess
    with mock.patch.object(process, "start", process.start.__wrapped__):
        yield


def shm_used():
    shm = os.statvfs("/dev/shm")
    return (shm.f_blocks - shm.f_bfree) * shm.f_frsize


def open_files():
    return len(os.listdir("/proc/self/fd"))


def mapped_batches():
    """The size of each."""
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if "memfd:batch" in line]
    return [int(end, 16) - int(start, 16) for start, end in ranges]


def itself(value):
    return value


class Made:
    def __init__(self, length, make):
        self.length, self.make = length, make

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


def loader(length, make, **options):
    options = {"batch_size": None, "collate_fn": itself, "num_workers": 2, "timeout": 120, **options}
    return DataLoader(Made(length, make), **options)


def python(script, **env):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, env={**os.environ, **env}
    )


def noise(index):
    return {"x": torch.rand(3, 128, 128), "y": index, "z": random.random(), "name": str(index)}


class SameAsStock(unittest.TestCase):
    def assert_same(self, build):
        def run():
            torch.manual_seed(1)
            random.seed(1)
            batches = build()
            seen = [describe(batch) for _ in range(2) for batch in batches]
            return seen, torch.get_rng_state().tolist(), random.getstate()

        with stock():
            expected = run()
        got = run()
        self.assertGreater(len(got[0]), 0)
        for index, pair in enumerate(zip(got[0], expected[0])):
            self.assertEqual(*pair, f"batch {index}")
        self.assertEqual((len(got[0]), got[1:]), (len(expected[0]), expected[1:]))

    def test_random_nested_batches(self):
        seed = int(os.environ.get("SEED", "1"))
        options = {"batch_size": None, "collate_fn": itself, "num_workers": 1, "prefetch_factor": 1, "timeout": 120}
        self.assert_same(lambda: DataLoader(RandomBatches(seed, int(os.environ.get("BATCHES", "150"))), **options))

    def test_the_default_collate_of_unusual_samples(self):
        def sample(index):
            image = torch.rand(1, 3, 4, 5).contiguous(memory_format=torch.channels_last)
            mixed = torch.ones(2, dtype=torch.int32 if index % 2 else torch.float32)
            return image, image[0].transpose(0, 2), mixed, torch.empty(0, 4), torch.tensor(index), numpy.ones(3)

        self.assert_same(lambda: DataLoader(Made(8, sample), 4, num_workers=1))

    def test_every_way_to_start_workers(self):
        for method in ("fork", "spawn", "forkserver"):
            with self.subTest(method):
                options = {"shuffle": True, "persistent_workers": True, "multiprocessing_context": method}
                self.assert_same(lambda options=options: DataLoader(Made(24, noise), 4, num_workers=1, **options))

    def test_the_file_system_strategy(self):
        torch.multiprocessing.set_sharing_strategy("file_system")
        self.addCleanup(torch.multiprocessing.set_sharing_strategy, "file_descriptor")
        self.assert_same(lambda: DataLoader(Made(24, noise), 4, shuffle=True, num_workers=2))

    def test_a_stream_whose_workers_end_at_different_times(self):
        class Stream(IterableDataset):
            def __iter__(self):
                return map(noise, range(3 + 9 * torch.utils.data.get_worker_info().id))

        self.assert_same(lambda: DataLoader(Stream(), 4, num_workers=2))

    def test_batches_that_reuse_each_others_addresses(self):
        sample = Made(1500, lambda index: [torch.full((guard.LARGE // 8,), index + field) for field in range(3)])
        for index, batch in enumerate(DataLoader(sample, num_workers=2, prefetch_factor=8)):
            self.assertEqual([field[0, -1].item() for field in batch], [index, index + 1, index + 2])

    def test_an_error_in_the_dataset_arrives(self):
        with self.assertRaisesRegex(KeyError, "Caught KeyError in DataLoader worker"):
            list(loader(2, lambda index: {}[index]))

    def test_the_pin_thread_receives(self):
        threads = set()

        def pin(batch, *_):
            threads.add(threading.current_thread())
            return batch

        with contextlib.ExitStack() as patches:
            # No GPU is needed for the thread itself.
            devices = [torch.cuda, *([torch.accelerator] if hasattr(torch, "accelerator") else [])]
            answers = {"is_available": True, "current_accelerator": torch.device("cuda")}
            answers.update(dict.fromkeys(["current_device", "current_device_index", "set_device", "set_device_index"]))
            for module in devices:
                for name in filter(lambda name, module=module: hasattr(module, name), answers):
                    patches.enter_context(mock.patch.object(module, name, return_value=answers[name]))
            patches.enter_context(mock.patch.object(torch.utils.data._utils.pin_memory, "pin_memory", pin))
            self.assert_same(lambda: DataLoader(Made(24, noise), 4, num_workers=2, pin_memory=True))
        self.assertTrue(threads and threading.current_thread() not in threads)


class Sharing(unittest.TestCase):
    def test_what_is_shared_on_purpose_stays_shared(self):
        for size in (4, MiB):
            cache = torch.zeros(size).share_memory_()
            for view in loader(2, lambda index, cache=cache: cache[index : index + 1]):
                view += 1
            self.assertEqual(cache[:3].tolist(), [1, 1, 0])

    def test_a_queue_of_the_scripts_own_still_shares(self):
        queue, done = multiprocessing.SimpleQueue(), multiprocessing.Event()

        def share(_):
            tensor = torch.zeros(1)
            queue.put(tensor)
            done.wait()
            return tensor.item()

        batches = iter(loader(1, share))
        queue.get().add_(7)
        done.set()
        self.assertEqual(list(batches), [7])

    def test_a_batch_can_be_passed_on(self):
        first = list(loader(2, lambda index: torch.full((MiB * index + 1,), 3.0)))
        for batches in (loader(2, first.__getitem__), [tensor.share_memory_() for tensor in first]):
            self.assertEqual([batch.sum().item() for batch in batches], [3, 3 * (MiB + 1)])

    def test_slices_of_a_large_dataset_do_not_bring_it_all(self):
        data = torch.arange(2**25, dtype=torch.int32).reshape(4, -1)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kept = list(loader(400, lambda index: data[:, index * 8 : index * 8 + 8]))
        self.assertLess(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, 32 * 1024)
        self.assertTrue(torch.equal(torch.cat(kept, 1), data[:, :3200]))
        self.assertEqual({(one.stride(), one.storage_offset() % 8) for one in kept}, {(data.stride(), 0)})
        self.assertEqual((len({guard._storage_of(one).data_ptr() for one in kept}), mapped_batches()), (2, []))

    def test_kept_crops_of_storages_that_come_and_go_stay_whole(self):
        kept = list(loader(600, lambda index: torch.full((2**14,), index)[:2]))
        self.assertEqual([one.tolist() for one in kept], [[index] * 2 for index in range(600)])

    def test_a_cache_that_fills_on_demand_is_not_stale(self):
        cache = torch.zeros(2**16)
        kept = list(loader(50, lambda index: cache[index].fill_(index)))
        self.assertEqual([one.item() for one in kept], list(range(50)))


class Limits(unittest.TestCase):
    def setUp(self):
        gc.collect()
        self.files = open_files()

    def test_batches_take_no_shm(self):
        kept = list(DataLoader(Made(8, lambda index: torch.full((5 * MiB,), float(index))), 4, num_workers=2))
        self.assertLess(shm_used(), MiB)
        self.assertEqual([batch[:, -1].tolist() for batch in kept], [[0, 1, 2, 3], [4, 5, 6, 7]])

    def test_many_tensors_take_a_handful_of_files_and_maps(self):
        for size, count, maps in ((1, 5000, 0), (2**12, 2000, 0), (guard.LARGE, 100, guard.MOST_MAPPED_IN_BATCH)):
            sample = [torch.full((size,), index % 200, dtype=torch.uint8) for index in range(count)]
            for collate in (None, lambda samples: [one[None] for one in samples[0]]):
                (batch,) = DataLoader([sample], num_workers=1, collate_fn=collate)
                self.assertEqual([one[0, -1].item() for one in batch], [index % 200 for index in range(count)])
                self.assertEqual(len(mapped_batches()), maps)
                self.assertLess(open_files(), self.files + 10)
                del batch

    def test_past_a_count_what_is_kept_is_copied(self):
        with mock.patch.object(guard, "MOST_MAPPED_IN_LOOP", 5):
            kept = list(DataLoader(Made(20, lambda index: torch.full((guard.LARGE,), index)), num_workers=2))
        self.assertEqual(([one[0, -1].item() for one in kept], len(mapped_batches())), (list(range(20)), 5))

    def test_a_small_kept_tensor_holds_nothing_else(self):
        batches = loader(20, lambda index: (torch.ones(MiB), torch.ones(2**15), torch.tensor(index)))
        labels = [label for _, _, label in map(itself, batches)]
        self.assertEqual(({guard._storage_of(label).nbytes() for label in labels}, mapped_batches()), ({8}, []))

    def test_nothing_leaks_over_epochs_that_are_left_early(self):
        def sample(_):
            return torch.ones(MiB), [torch.ones(2**16) for _ in range(8)], open_files()

        for persistent in (False, True):
            batches = loader(40, sample, batch_size=2, collate_fn=None, persistent_workers=persistent)
            counts = []
            for _ in range(25):
                in_worker = [batch[2].max().item() for batch, _ in zip(batches, range(3))]
                counts.append((open_files(), max(in_worker), len(mapped_batches())))
            self.assertLess(max(files for files, _, _ in counts), counts[0][0] + 20)
            self.assertLess(max(files for _, files, _ in counts), counts[0][1] + 100)
            self.assertLess(max(maps for _, _, maps in counts), 60)
            del batches
        gc.collect()
        self.assertEqual(mapped_batches(), [])

    def test_the_soft_limit_on_open_files_is_lifted(self):
        script = """
            import resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))
            import sys, trainrun_guard
            print(resource.getrlimit(resource.RLIMIT_NOFILE), "torch" in sys.modules)"""
        self.assertEqual(python(script).stdout, "(512, 512) False\n")


class Faults(unittest.TestCase):
    def test_a_worker_that_is_killed_in_mid_send_is_reported(self):
        # The first is more than the pipe holds, and the second is in files that the worker has yet to send.
        for sample in ([torch.ones(2**15) for _ in range(7)], torch.ones(MiB)):
            batches = iter(loader(50, lambda _, sample=sample: sample, num_workers=1))
            next(batches)
            time.sleep(0.5)
            # PyTorch's handler would raise at once. In a thread, or under a framework's own handler, nothing does.
            handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.kill(batches._workers[0].pid, signal.SIGKILL)
            with self.assertRaisesRegex(RuntimeError, "exited unexpectedly"):
                batches._workers[0].join()
                collections.deque(batches)
            del batches
            signal.signal(signal.SIGCHLD, handler)

    def test_a_batch_that_cannot_be_sent_is_an_error_and_no_hang(self):
        def refuse(_):
            guard._new_memfd = mock.Mock(side_effect=OSError(24, "Too many open files"))

        with self.assertRaisesRegex(RuntimeError, "could not hand over its batch.*Too many open files"):
            list(loader(2, lambda _: torch.ones(MiB), worker_init_fn=refuse))

    def test_it_steps_aside_once(self):
        for fault in ("guard._libc().memfd_create = lambda *_: -1", "del torch.frombuffer"):
            result = python(f"""
                import torch, trainrun_guard as guard
                {fault}
                loader = torch.utils.data.DataLoader(range(4), 2, num_workers=2)
                print([batch.is_shared() for _ in range(2) for batch in loader])""")
            self.assertEqual(result.stdout, "[True, True, True, True]\n")
            self.assertEqual(result.stderr.count("trainrun_guard: off, since it cannot work with PyTorch"), 1)
