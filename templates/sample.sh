# shellcheck shell=sh
# Shell functions that trainrun sends to a container to read its limits and their use.
# They only read. Each prints "file:line" or "name value" lines for src/watch/reading.ts.

cgroup=/sys/fs/cgroup
# Without a cgroup namespace, a v2 container sees the whole tree and must find its own folder.
while IFS=: read -r number _ path; do
  if [ "$number" = 0 ] && [ -e "$cgroup$path/memory.current" ]; then cgroup=$cgroup${path%/}; fi
done </proc/self/cgroup

show() {
  for file; do
    while read -r line; do echo "$file:$line"; done <"$file"
  done
}

# What does not change while the container runs.
limits() {
  show /proc/1/limits
  # A sysctl file gives nothing to a shell's byte-by-byte read.
  echo "max_map_count $(cat /proc/sys/vm/max_map_count)"
  read -r line </proc/meminfo && echo "$line"
  for device in /dev/nvidia[0-9]* /dev/kfd /dev/dxg; do
    if [ -e "$device" ]; then echo "gpu $device"; fi
  done
}

usage() {
  stat -f -c 'shm %S %b %f' /dev/shm
  grep -H '' "$cgroup"/memory.current "$cgroup"/memory.max "$cgroup"/memory.stat "$cgroup"/memory.events \
    "$cgroup"/pids.current "$cgroup"/pids.max "$cgroup"/pids.events "$cgroup"/cpu.stat \
    "$cgroup"/memory/memory.usage_in_bytes "$cgroup"/memory/memory.limit_in_bytes "$cgroup"/memory/memory.stat \
    "$cgroup"/memory/memory.oom_control "$cgroup"/pids/pids.current "$cgroup"/pids/pids.max "$cgroup"/pids/pids.events \
    "$cgroup"/cpuacct/cpuacct.usage
}

# The process with the most descriptors, and its own limit, which it may have lifted.
descriptors() {
  most=0
  for folder in /proc/[0-9]*; do
    [ "$folder" = "/proc/$$" ] && continue
    set -- "$folder"/fd/*
    if [ -L "$1" ] && [ $# -ge "$most" ]; then most=$# fullest=$folder; fi
  done
  if [ "$most" -gt 0 ]; then
    echo "descriptors $most"
    while read -r line; do echo "fullest:$line"; done <"$fullest/limits"
  fi
}

maps() {
  wc -l /proc/[0-9]*/maps
}
