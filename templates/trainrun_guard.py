"""trainrun's guard: PyTorch's DataLoader workers hand over their batches without /dev/shm.

Put this file beside your script, and `import trainrun_guard` before or after torch. The loop gets the same tensors,
and those that it keeps hold no open file. Batches still take RAM, and a memory limit still binds them.

A batch's largest storages each travel in a memfd, which is shared memory that no mount limits. The rest are packed
together and copied out. What the script has put in shared memory itself is left to PyTorch.

For Linux, Python 3.8 and PyTorch 1.13, or later. Anywhere else it says so once and does nothing. MIT licence.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import importlib.util
import io
import itertools
import math
import mmap
import multiprocessing.connection
import multiprocessing.process
import multiprocessing.queues
import multiprocessing.reduction
import multiprocessing.resource_sharer
import os
import pickle
import select
import socket
import sys
import weakref
from typing import Any, BinaryIO, Callable

LARGE = 2**19  # From this size on, mapping a storage beats copying it.
MOST_MAPPED_IN_BATCH = 16
MOST_MAPPED_IN_WORKER = 64
MOST_MAPPED_IN_LOOP = 8192  # Once the loop keeps so many, further ones are copied.
MOST_IN_PIPE = 2**20
MOST_UNSEEN = 2**14  # Bytes of a storage that travel although no tensor of the batch shows them.
MOST_OPEN_FILES = 2**20
LOADER_MODULES = ("torch.utils.data.", "torchdata.stateful_dataloader.")
PIPE_BYTES = 2**19
MAP_FIXED, F_SETPIPE_SZ = 0x10, 1031

torch: Any = None  # The job's own. The guard never imports it.


# Memory


class _Libc:
    """Some builds of Python lack os.memfd_create, and its mmap holds a descriptor for each mapping."""

    def __init__(self) -> None:
        import ctypes

        library = ctypes.CDLL(None, use_errno=True)
        self.errno = ctypes.get_errno
        self.bytes_at = (ctypes.c_char * sys.maxsize).from_address
        self.memfd_create, self.mmap = library.memfd_create, library.mmap
        self.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
        self.mmap.restype = ctypes.c_long

    def checked(self, result: int) -> int:
        if result == -1:
            raise OSError(self.errno(), os.strerror(self.errno()))
        return result


_libc = functools.lru_cache(None)(_Libc)


# By address. One that is being unmapped is gone from here before another thread can be given its address.
_mappings: weakref.WeakValueDictionary[int, mmap.mmap] = weakref.WeakValueDictionary()
# Only a worker, which has yet to send a mapping, keeps its file open.
_files: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()


def _new_memfd(name: str = "batch") -> int:
    return _libc().checked(_libc().memfd_create(name.encode(), 1))  # 1 is MFD_CLOEXEC.


def _storage_of(tensor: Any) -> Any:
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor._storage()


def _bytes_of(storage: Any) -> memoryview:
    return memoryview(_libc().bytes_at(storage.data_ptr()))[: storage.nbytes()]


def _blank(size: int) -> tuple[Any, mmap.mmap]:
    """Zeros that take no RAM until they are written. The storage keeps its mapping alive."""
    mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_NOHUGEPAGE)
    return _storage_of(torch.frombuffer(mapping, dtype=torch.uint8)), mapping


def _mapped(fd: int, size: int) -> Any:
    """The file is mapped over a blank, so Python unmaps it when the storage goes."""
    storage, mapping = _blank(size)
    access = mmap.PROT_READ | mmap.PROT_WRITE
    _libc().checked(_libc().mmap(storage.data_ptr(), size, access, mmap.MAP_SHARED | MAP_FIXED, fd, 0))
    _mappings[storage.data_ptr()] = mapping
    return storage


def _tensor(storage: Any, dtype: Any, *place: Any) -> Any:
    """`place` is its offset, shape and strides."""
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, *place)


def _as_bytes(tensor: Any) -> tuple[int, list[int], list[int]]:
    """A tensor's place in its storage, counted in bytes. What an expanded tensor repeats is there once."""
    item, strides = tensor.element_size(), tensor.stride()
    shape = [length if stride else min(length, 1) for length, stride in zip(tensor.shape, strides)]
    return tensor.storage_offset() * item, [*shape, item], [*(stride * item for stride in strides), 1]


# In the worker


class _Packer(multiprocessing.reduction.ForkingPickler):
    """Pickles a batch with numbers in place of its storages."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.numbers: dict[int, int] = {}
        self.storages: list[Any] = []
        self.views: list[list[Any]] = []  # None among them stands for all of the storage.

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor:
            number = self._number(_storage_of(value), value) if _is_plain(value) else None
            if number is not None:
                return _Unpacker.tensor, (number, value.dtype, value.storage_offset(), (*value.shape,), value.stride())
        elif type(value) is torch.UntypedStorage:
            number = self._number(value, None) if value.device.type == "cpu" else None
            if number is not None:
                return _Unpacker.storage, (number,)
        elif isinstance(value, torch.Tensor) and type(value) not in self.dispatch_table:
            return _as_plain_tensor(value.__reduce_ex__(pickle.DEFAULT_PROTOCOL))
        return NotImplemented

    def _number(self, storage: Any, view: Any) -> int | None:
        if storage.is_shared():
            return None
        number = self.numbers.setdefault(storage._cdata, len(self.storages))
        if number == len(self.storages):
            self.storages.append(storage)
            self.views.append([])
        self.views[number].append(view)
        return number


def _is_plain(tensor: Any) -> bool:
    is_dense = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout is torch.strided
    return is_dense and not (tensor.is_nested or tensor.is_quantized or tensor.requires_grad)


def _as_plain_tensor(reduced: Any) -> Any:
    """A subclass pickles its whole storage. Through a plain tensor, it is known which part of that it shows."""
    if reduced[0] is torch._tensor._rebuild_from_type_v2:
        rebuild, kind, arguments, state = reduced[1]
        if rebuild is torch._utils._rebuild_tensor_v2 and len(arguments) == 6:
            return (reduced[0], (_itself, kind, (rebuild(*arguments),), state), *reduced[2:])
    return reduced


def _itself(value: Any) -> Any:
    return value


class _Keys:
    """Names each storage for as long as it lives, so that its views share memory from batch to batch."""

    def __init__(self) -> None:
        self.known: dict[int, tuple[Any, bytes]] = {}
        self.sweep_at = 64

    def of(self, storage: Any) -> bytes:
        if len(self.known) > self.sweep_at:
            self.known = {address: entry for address, entry in self.known.items() if not entry[0].expired()}
            self.sweep_at = 64 + 2 * len(self.known)
        if storage._cdata not in self.known:  # The weak reference keeps that address from being used again.
            self.known[storage._cdata] = torch.multiprocessing.reductions.StorageWeakRef(storage), os.urandom(16)
        return self.known[storage._cdata][1]


def _collate_into(stock: Callable[..., Any], size: int, *, device: Any = "cpu") -> Any:
    """Replaces UntypedStorage._new_shared, so that a collate stacks straight into what will travel."""
    if getattr(device, "type", device) != "cpu":
        return stock(size, device=device)
    if size < LARGE or len(_files) >= MOST_MAPPED_IN_WORKER:
        return _storage_of(torch.zeros(size, dtype=torch.uint8, device="cpu"))
    fd = _new_memfd()
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(os.close, fd)
        os.ftruncate(fd, size)
        storage = _mapped(fd, size)
        on_failure.pop_all()
    mapping = _mappings[storage.data_ptr()]
    _files[mapping] = fd
    weakref.finalize(mapping, os.close, fd)
    return storage


def _stack(stock: Callable[..., Any], batch: Any, **options: Any) -> Any:
    """The default collate of tensors, without its detour through a shared storage for what will be copied anyway."""
    first = batch[0]
    if not _is_plain(first) or len(batch) * first.numel() * first.element_size() >= LARGE:
        return stock(batch, **options)
    return torch.stack(batch, 0, out=first.new_empty((len(batch), *first.shape)))


def _file_with(parts: list[Any], fds: list[int]) -> None:
    fds.append(_new_memfd())
    with open(fds[-1], "wb", buffering=2**16, closefd=False) as file:
        file.writelines(parts)


def _pack(message: Any, keys: _Keys, fds: list[int]) -> tuple[list[Any], bytes | None]:
    """Returns a piece for each storage, and the pack. A large pack is instead the last of the files added to `fds`.

    A piece is the storage's size, whether it has a file of its own, and its places and key if only those travel.
    """
    body = io.BytesIO()
    packer = _Packer(body)
    packer.dump(message)
    sizes = sorted((storage.nbytes() for storage in packer.storages), reverse=True)
    least_mapped = max([LARGE, *sizes[MOST_MAPPED_IN_BATCH - 1 : MOST_MAPPED_IN_BATCH]])
    pieces: list[Any] = []
    packed = []
    for storage, views in zip(packer.storages, packer.views):
        size = storage.nbytes()
        places = _few_places(size, views)
        if places is not None:  # A slice of the dataset's own tensor must not bring the whole dataset.
            pieces.append((size, False, places, keys.of(storage)))
            for place in places:
                view = _tensor(storage, torch.uint8, *place)
                packed.append(_storage_of(view.clone(memory_format=torch.contiguous_format)))
        elif size >= least_mapped and len(fds) < MOST_MAPPED_IN_BATCH:
            pieces.append((size, True, None, None))
            mapping = _mappings.get(storage.data_ptr())
            if mapping is not None and mapping in _files:
                fds.append(os.dup(_files[mapping]))
            else:
                _file_with([_bytes_of(storage)], fds)
        else:
            pieces.append((size, False, None, None))
            packed.append(storage)
    parts = [*(_bytes_of(storage) for storage in packed if storage.nbytes()), body.getbuffer()]
    if sum(map(len, parts)) <= MOST_IN_PIPE:
        return pieces, b"".join(parts)
    _file_with(parts, fds)
    return pieces, None


def _few_places(size: int, views: list[Any]) -> list[Any] | None:
    """The places that the batch shows of a storage, if they are a small part of it."""
    if size <= MOST_UNSEEN or any(view is None for view in views):
        return None
    places = [_as_bytes(view) for view in views if view.numel()]
    shown = sum(math.prod(shape) for _, shape, _ in places)
    return places if size - shown > max(MOST_UNSEEN, 3 * shown) else None


class _Parcel:
    """The queue's own thread pickles this, at the moment when it would have pickled the batch."""

    def __init__(self, message: Any, keys: _Keys) -> None:
        self.message, self.keys = message, keys

    def __reduce__(self) -> Any:
        fds: list[int] = []
        sharer: Any = vars(multiprocessing.resource_sharer)["_resource_sharer"]
        try:
            pieces, pack = _pack(self.message, self.keys, fds)
            ticket = fds and sharer.register(functools.partial(_send_files, fds), functools.partial(_close, fds))
        except BaseException as fault:
            _close(fds)
            if isinstance(fault, OSError):  # The loop would wait for ever for a batch that was lost.
                return _fail, (f"a DataLoader worker could not hand over its batch: {fault}",)
            raise
        return _receive, (pieces, pack, ticket)


def _send_files(fds: list[int], connection: Any, _pid: int) -> None:
    with _socket_of(connection) as channel:
        multiprocessing.reduction.sendfds(channel, fds)


def _socket_of(connection: Any) -> socket.socket:
    channel = socket.socket(fileno=os.dup(connection.fileno()))
    channel.setblocking(True)
    return channel


def _close(fds: list[int]) -> None:
    while fds:
        os.close(fds.pop())


class _Outbox:
    """What the worker takes for its queue of batches. Any queue of the script's own stays as it is."""

    def __init__(self, queue: Any) -> None:
        self.queue, self.keys = queue, _Keys()

    def put(self, message: Any, *args: Any, **kwargs: Any) -> None:
        self.queue.put(_Parcel(message, self.keys), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.queue, name)


def _work(loop: Callable[..., None], queue_at: int, *args: Any, **kwargs: Any) -> None:
    global torch
    torch = sys.modules["torch"]
    storage = torch.UntypedStorage
    storage._new_shared = staticmethod(functools.partial(_collate_into, storage._new_shared))
    collates = getattr(sys.modules.get("torch.utils.data._utils.collate"), "default_collate_fn_map", {})
    if getattr(collates.get(torch.Tensor), "__module__", None) == "torch.utils.data._utils.collate":
        collates[torch.Tensor] = functools.partial(_stack, collates[torch.Tensor])
    loop(*args[:queue_at], _Outbox(args[queue_at]), *args[queue_at + 1 :], **kwargs)


# In the loop's process


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: BinaryIO, storages: list[Any]) -> None:
        super().__init__(file)
        self.storages = storages

    @staticmethod
    def storage(storages: list[Any], number: int) -> Any:
        return storages[number]

    @staticmethod
    def tensor(storages: list[Any], number: int, *view: Any) -> Any:
        return _tensor(storages[number], *view)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, self.storages) if found is self.storage or found is self.tensor else found


def _read_storage(file: Any, size: int) -> Any:
    storage = torch.UntypedStorage(size)
    if size and file.readinto(_bytes_of(storage)) != size:
        raise EOFError("a DataLoader worker's batch was cut short")
    return storage


def _from_start(fd: int) -> BinaryIO:
    os.lseek(fd, 0, os.SEEK_SET)
    return open(fd, "rb", buffering=2**16, closefd=False)


def _unpack(pieces: list[Any], pack: bytes | None, fds: list[int]) -> Any:
    reductions, files, storages = torch.multiprocessing.reductions, iter(fds), []
    with _from_start(fds[-1]) if pack is None else io.BytesIO(pack) as packed:
        for size, has_file, places, key in pieces:
            if has_file and len(_mappings) < MOST_MAPPED_IN_LOOP:
                storage = _mapped(next(files), size)
            elif has_file:
                with _from_start(next(files)) as file:
                    storage = _read_storage(file, size)
            elif places is None:
                storage = _read_storage(packed, size)
            else:
                storage = reductions.storage_from_cache(torch.UntypedStorage, key)
                if storage is None:
                    storage = _blank(size)[0]
                    reductions.shared_cache[key] = reductions.StorageWeakRef(storage)
                for offset, shape, strides in places:
                    values = _tensor(_read_storage(packed, math.prod(shape)), torch.uint8, 0, shape)
                    _tensor(storage, torch.uint8, offset, shape, strides).copy_(values)
            storages.append(storage)
        return _Unpacker(packed, storages).load()


def _receive(pieces: list[Any], pack: bytes | None, ticket: Any) -> Any:
    fds: list[int] = []
    try:
        if ticket:
            sharer: Any = vars(multiprocessing.resource_sharer)["_resource_sharer"]
            with sharer.get_connection(ticket) as connection, _socket_of(connection) as channel:
                fds = multiprocessing.reduction.recvfds(channel, MOST_MAPPED_IN_BATCH + 1)
            if len(fds) < sum(has_file for _, has_file, _, _ in pieces) + (pack is None):
                _fail("Too many open files to receive a DataLoader worker's batch")
        return _unpack(pieces, pack, fds)
    finally:
        _close(fds)


def _fail(message: str) -> None:
    raise RuntimeError(message)


def _read_unless_dead(workers: list[Any], fd: int, size: int) -> bytes:
    """The rest of a message never comes from a worker that died while it wrote, and the pipe stays open."""
    pipe = select.poll()
    pipe.register(fd, select.POLLIN)
    for seconds in itertools.count():
        if pipe.poll(1000):
            break
        endings = [worker.exitcode for worker in workers]
        if any(endings) or (seconds > 30 and 0 in endings):
            raise EOFError("a DataLoader worker died while it handed over a batch")
    return os.read(fd, size)


def _watch(queue: Any, worker: Any) -> None:
    reader = queue._reader
    if not hasattr(reader, "guarded_workers"):
        reader.guarded_workers = []
        with contextlib.suppress(OSError):  # A worker need not wait until the loop has read half of a message.
            importlib.import_module("fcntl").fcntl(reader.fileno(), F_SETPIPE_SZ, PIPE_BYTES)
        read = functools.partial(_read_unless_dead, reader.guarded_workers)
        reader._recv = functools.partial(type(reader)._recv, weakref.proxy(reader), read=read)
    reader.guarded_workers.append(worker)


# Switching it on


def _try_out() -> None:
    """Sends one of each kind of piece to this very process. It draws no random number and starts no thread."""
    sent = [torch.frombuffer(bytearray(range(256)) * (size // 256), dtype=torch.int16) for size in (256, LARGE, LARGE)]
    sent[2] = sent[2][3:9:2]
    fds: list[int] = []
    try:
        received = _unpack(*_pack(sent, _Keys(), fds), fds)
    finally:
        _close(fds)
    seen = [[(one.dtype, one.shape, one.stride(), one[-3:].tolist()) for one in batch] for batch in (sent, received)]
    receive = vars(multiprocessing.connection.Connection)["_recv"]
    sharer = vars(multiprocessing.resource_sharer)["_resource_sharer"]
    parts = [torch.UntypedStorage._new_shared, torch._tensor._rebuild_from_type_v2, sharer.get_connection]
    if seen[0] != seen[1] or "read" not in receive.__code__.co_varnames or not all(map(callable, parts)):
        raise RuntimeError("a trial batch did not arrive as it was sent")


@functools.lru_cache(None)
def _works_here() -> bool:
    global torch
    torch = sys.modules["torch"]
    try:
        _try_out()
    except Exception as fault:
        _step_aside(f"{type(fault).__name__}: {fault}")
        return False
    return True


@functools.lru_cache(None)
def _step_aside(reason: str) -> None:
    _mark("aside")
    where = f"PyTorch {getattr(torch, '__version__', '?')} on this system"
    print(f"trainrun_guard: off, since it cannot work with {where} ({reason}). Batches use /dev/shm.", file=sys.stderr)


@functools.lru_cache(None)
def _mark(state: str) -> None:
    """Leaves a name in /proc/PID/maps, where `trainrun verify` looks."""
    with contextlib.suppress(Exception):
        fd = _new_memfd(f"trainrun-guard-{state}")
        _libc().mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0)
        os.close(fd)


def _guard_workers() -> None:
    base: Any = multiprocessing.process.BaseProcess
    stock = base.start

    @functools.wraps(stock)
    def start(self: Any) -> Any:
        loop: Any = getattr(self, "_target", None)
        modules = (getattr(loop, "__module__", None), sys._getframe(1).f_globals.get("__name__"))
        if not any(str(module).startswith(LOADER_MODULES) for module in modules) or not _works_here():
            return stock(self)
        # One brings the indices, and one takes the batches.
        queues = [at for at, one in enumerate(self._args) if isinstance(one, multiprocessing.queues.Queue)]
        if len(queues) != 2:
            _step_aside("its workers start in a way that is new")
            return stock(self)
        batches = self._args[queues[1]]
        self._target = functools.partial(_work, loop, queues[1])
        stock(self)
        _watch(batches, self)
        return _mark("active")

    if not hasattr(base, "is_guarded"):
        base.start, base.is_guarded = start, True


def _lift_open_files() -> None:
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_OPEN_FILES)
        if 0 <= soft < most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _run_next_sitecustomize() -> None:
    """This file has taken the name of any that the image has."""
    with open(__file__, "rb") as own:
        text = own.read()
    for folder in sys.path:
        spec: Any = importlib.machinery.PathFinder.find_spec("sitecustomize", [folder])
        if spec and spec.origin and spec.loader.get_data(spec.origin) != text:
            sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return


if __name__ == "sitecustomize":  # trainrun gives it this name too, so that every Python of a job imports it.
    importlib.import_module("trainrun_guard")
    _run_next_sitecustomize()
else:
    _lift_open_files()
    _guard_workers()
    _mark("loaded")
