#!/bin/sh
# Waits for models' versions, and copies those that are in S3. Runs under bash, dash and BusyBox.
#
#   models.sh wait   SECONDS MODEL...   exit 0 once every model can load, or 1 after SECONDS
#   models.sh follow SECONDS MODEL...   look for new versions every SECONDS, for ever
#
# Each MODEL is four arguments:
#   SOURCE       s3://..., gs://... or a folder
#   VERSIONS     latest:COUNT, all, or specific:7,8
#   DESTINATION  the folder to copy into, or - if the server reads SOURCE itself
#   READY_FILE   a file that marks a version as whole, or -
#
# With STEADYSERVE_PREFERS_TFLITE set, model.tflite will do for a version.
set -u
export LC_ALL=C

MAX_BACKOFF_SECONDS=30
LISTING_SECONDS=60
LARGEST_GRAPH_BYTES=2147483647
LARGEST_INDEX_BYTES=2000000
SETTLE_SECONDS=${STEADYSERVE_SETTLE_SECONDS:-5}
TAB=$(printf '\t')
UNFINISHED=1
FAILED=2

log() { printf '%s\n' "$*" >&2; }

# A shell runs no trap until its foreground child has ended.
pause() {
  sleep "$1" &
  wait $!
}

list_s3() {
  location=${1#s3://}/
  shift
  timeout $LISTING_SECONDS aws s3api list-objects-v2 --output=text \
    --bucket="${location%%/*}" --prefix="${location#*/}" "$@"
}

list_gcs() {
  location=${1#gs://}
  shift
  timeout $LISTING_SECONDS rclone lsf --config= --gcs-env-auth "$@" ":gcs:$location"
}

# Prints the numbered folders in $1, highest first.
list_versions() {
  case $1 in
    s3://*) folders=$(list_s3 "$1" --delimiter=/ --query='CommonPrefixes[].[Prefix]') ;;
    gs://*) folders=$(list_gcs "$1" --dirs-only) ;;
    *) folders=$(cd "$1" && printf '%s\n' */) ;;
  esac || return
  printf '%s\n' "$folders" | sed -n 's|^\(.*/\)\{0,1\}\([0-9]\{1,18\}\)/$|\2|p' | sort -rn
}

# Prints the files in $1, one on each line, with a tab and the size. For S3, a tab and the object's ETag follow.
list_files() {
  case $1 in
    s3://*)
      objects=$(list_s3 "$1" --query='Contents[].[Key,Size,ETag]') || return
      printf '%s\n' "$objects" | while IFS= read -r object; do printf '%s\n' "${object#"${1#s3://*/}/"}"; done
      ;;
    gs://*) list_gcs "$1" --recursive --files-only --format=ps --separator="$TAB" ;;
    *)
      (cd "$1" && for file in * */* */*/*; do
        [ ! -f "$file" ] || printf '%s\t%d\n' "$file" "$(wc -c <"$file")"
      done)
      ;;
  esac
}

# Prints $3 bytes of the file $1, from the offset $2.
read_file() {
  case $1 in
    gs://*) timeout $LISTING_SECONDS rclone cat --config= --gcs-env-auth --offset="$2" --count="$3" ":gcs:${1#gs://}" ;;
    *) tail -c "+$(($2 + 1))" "$1" | head -c "$3" ;;
  esac </dev/null 2>/dev/null
}

# The same as decimal numbers, on one line.
read_bytes() {
  echo $(read_file "$@" | od -An -v -tu1)
}

# Prints the size of $1 in the listing $files, or nothing if it is not there.
size_of() {
  printf '%s\n' "$files" | while IFS=$TAB read -r name size _; do [ "$name" != "$1" ] || echo "$size"; done
}

has() { [ -n "$(size_of "$1")" ]; }
has_content() { has "$1" && [ "$(size_of "$1")" != 0 ]; }

# Prints the name of the file that the server would load.
graph_file() {
  for graph in ${STEADYSERVE_PREFERS_TFLITE:+model.tflite} saved_model.pb saved_model.pbtxt; do
    has $graph && echo $graph && return
  done
}

# Prints a file that is missing or empty in $files, if any. Uploads run in parallel, and the largest file lands last.
# This and flaw_in are the rules of steadyserve_control.spec.saved_model, and one table of cases tests both.
missing_file() {
  graph=$(graph_file)
  counts=$(printf '%s\n' "$files" | cut -f1 | sed -n 's|^variables/variables\.data-[0-9][0-9]*-of-0*\([0-9][0-9]*\)$|\1|p')
  if [ "$graph" = model.tflite ]; then
    has_content model.tflite || echo model.tflite
  elif [ -z "$graph" ] || ! has_content "$graph"; then
    echo saved_model.pb
  elif ! has_content variables/variables.index; then
    if [ -n "$counts" ] || has variables/variables.index; then echo variables/variables.index; fi
  elif [ "$(echo "$counts" | sort -u)" != "$(echo "$counts" | grep -c .)" ] ||
    ! printf '%s\n' "$files" | grep -q "^variables/variables\.data-[0-9]*-of-[0-9]*${TAB}[1-9]"; then
    echo 'variables/variables.data-*'
  fi
  [ "$ready_file" = - ] || has "$ready_file" || printf '%s\n' "$ready_file"
}

# Runs the awk statements $1 on the bytes of its input, which are in b[0] to b[n - 1]. varint() reads at p.
with_bytes() {
  od -An -v -tu1 | awk '
    function varint(  value, scale) {
      for (scale = 1; b[p] >= 128 && scale < 1e18; scale *= 128) value += (b[p++] - 128) * scale
      return value + b[p++] * scale
    }
    # Puts where the values start and end, in the LevelDB block that p locates, into from and to.
    function block(from, to,  start, end, count, size) {
      start = varint(); end = start + varint()
      if (end >= n || b[end]) return 0
      end -= 4 * (1 + b[end - 4] + 256 * b[end - 3] + 65536 * b[end - 2])
      for (p = start; p < end; p = to[count]) {
        varint(); start = varint(); size = varint()
        from[++count] = p + start; to[count] = p + start + size
      }
      return count + 0
    }
    { for (i = 1; i <= NF; i++) b[n++] = $i + 0 }
    END { '"$1"' }'
}

# Prints the size that the start of a graph promises: it holds the schema version, and the first graph's length.
promised_size() {
  with_bytes 'p = 3; size = varint(); if (b[0] == 8 && b[1] == 1 && b[2] == 18 && b[p] == 10) printf "%.0f", p + size'
}

# Prints each shard's number and size from a checkpoint's index, whose entries hold a shard, an offset and a size.
shard_sizes() {
  with_bytes '
    p = n - 48; varint(); varint()
    for (i = block(places, ignored); i > 0; i--) {
      p = places[i]
      for (j = block(starts, ends); j > 0; j--) {
        field[3] = field[4] = field[5] = 0
        for (p = starts[j]; p < ends[j] && p < n;) {
          tag = varint(); kind = tag % 8
          skip = kind == 2 ? varint() : kind == 5 ? 4 : kind ? 8 : 0
          if (kind) p += skip; else field[tag / 8] = varint()
        }
        if (field[4] + field[5] > sizes[field[3]]) sizes[field[3]] = field[4] + field[5]
      }
    }
    for (shard in sizes) printf "%05d %.0f\n", shard, sizes[shard]'
}

# Prints the files of $files that are shorter than their own headers say. They can be read in the folder $1.
cut_short_in() {
  least=$(read_file "$1/saved_model.pb" 0 16 | promised_size)
  [ -z "$least" ] || [ "$(size_of saved_model.pb)" -ge "$least" ] || echo saved_model.pb
  index=variables/variables.index
  size=$(size_of $index)
  case ${size:+$(read_bytes "$1/$index" 0 4)} in '0 0 '*' 8') ;; *) return ;; esac
  if [ "$size" -lt 48 ] || [ "$(read_bytes "$1/$index" $((size - 8)) 8)" != '87 251 128 139 36 117 71 219' ]; then
    echo $index
  elif [ "$size" -le $LARGEST_INDEX_BYTES ]; then
    read_file "$1/$index" 0 "$size" | shard_sizes | while read -r number least; do
      printf '%s\n' "$files" | while IFS=$TAB read -r name size _; do
        case $name in "variables/variables.data-$number-of-"?????) [ "$size" -ge "$least" ] || echo "$name" ;; esac
      done
    done
  fi
}

# Prints what is wrong inside the files of $files, which can be read in the folder $1.
flaw_in() {
  printf '%s\n' "$files" | while IFS=$TAB read -r name size _; do
    if [ "$size" -ge 23 ] && [ "$size" -lt 1024 ]; then
      read_file "$1/$name" 0 23 | grep -qx 'version https://git-lfs' && printf '%s\n' "a Git LFS pointer for $name"
    fi
  done
  # TensorFlow loads such a graph without complaint, and then fails every request.
  graph=$(graph_file)
  if [ "$graph" != model.tflite ] && ! has variables/variables.index; then
    read_file "$1/$graph" 0 $LARGEST_GRAPH_BYTES | grep -qE 'VarHandleOp|VariableV2' && echo 'no variables/variables.index'
  fi
  [ "$graph" = model.tflite ] || cut_short_in "$1" | sed 's/^/only a part of /'
}

check_contents() {
  flaw=$(flaw_in "$1" | head -n 1)
  problem="$version_path has $flaw"
  [ -z "$flaw" ] || return $UNFINISHED
}

# Copies $version_path under a name that the server ignores, and renames it once it is known to be whole.
copy_version() {
  incoming=$destination/.incoming
  problem="$version_path could not be copied"
  rm -rf "$incoming" && mkdir -p "$incoming" || return $FAILED
  sleep "$SETTLE_SECONDS" &
  settling=$!
  aws s3 cp --recursive --only-show-errors "$version_path/" "$incoming" || return $FAILED
  wait $settling
  files_now=$(list_files "$version_path") || return $FAILED
  if [ "$files_now" != "$files" ]; then
    problem="$version_path is still being uploaded"
    return $UNFINISHED
  fi
  check_contents "$incoming" || return
  problem="$version_path could not be moved into place"
  mv "$incoming" "$destination/$1" || return $FAILED
  log "copied $version_path"
}

# Makes version $1 ready to load, or says in $problem why it is not.
prepare_version() {
  version_path=$source/$1
  [ "$destination" != - ] && [ -d "$destination/$1" ] && return
  problem="$version_path could not be listed"
  files=$(list_files "$version_path") || return $FAILED
  missing=$(missing_file | head -n 1)
  problem="$version_path has no $missing"
  [ -z "$missing" ] || return $UNFINISHED
  if [ "$destination" = - ]; then check_contents "$version_path"; else copy_version "$1"; fi
}

prepare_specific() {
  for number in $(echo "$1" | tr , ' '); do
    folder=$(printf '%s\n' "$available" | grep -x "0*$number" | head -n 1)
    problem="$source has no version $number"
    [ -n "$folder" ] && prepare_version "$folder" || return
    prepared="$prepared$folder "
  done
}

prepare_newest() {
  count=0
  problem="$source has no numbered version folder, such as $source/1"
  for folder in $available; do
    [ "$count" != "$1" ] || break
    prepare_version "$folder"
    case $? in
      0) count=$((count + 1)) prepared="$prepared$folder " ;;
      # An upload in progress can be kept from the server only where the server reads a copy.
      "$UNFINISHED") [ "$destination" != - ] && log "skipped: $problem" || return ;;
      *) return $FAILED ;;
    esac
  done
  [ "$count" != 0 ]
}

remove_other_versions() {
  for copy in "$destination"/[0-9]*; do
    case $prepared in
      *" ${copy##*/} "*) ;;
      *) rm -rf "$destination/.outgoing" && mv "$copy" "$destination/.outgoing" && log "removed $copy" ;;
    esac
  done
  rm -rf "$destination/.outgoing" "$destination/.incoming"
}

# Nothing is removed unless the wanted versions are all in place, so an outage or an emptied bucket unloads nothing.
prepare_model() {
  source=$1 versions=$2 destination=$3 ready_file=$4 prepared=' '
  problem="$source could not be listed"
  available=$(list_versions "$source") || return
  case $versions in
    specific:*) prepare_specific "${versions#*:}" ;;
    *) prepare_newest "${versions#*:}" ;;
  esac || return
  [ "$destination" = - ] || remove_other_versions
}

prepare_models() {
  problems=
  while [ $# -gt 0 ]; do
    prepare_model "$1" "$2" "$3" "$4" || problems="${problems:+$problems; }$problem"
    shift 4
  done
  [ -z "$problems" ]
}

wait_for_models() {
  deadline=$(($(date +%s) + seconds))
  backoff=1
  until prepare_models "$@"; do
    left=$((deadline - $(date +%s)))
    if [ $left -le 0 ]; then
      log "gave up after $seconds s: $problems"
      exit 1
    fi
    delay=$((backoff < left ? backoff : left))
    log "waiting $delay s: $problems"
    pause $delay
    backoff=$((backoff * 2 < MAX_BACKOFF_SECONDS ? backoff * 2 : MAX_BACKOFF_SECONDS))
  done
}

follow_models() {
  while :; do
    pause "$seconds"
    prepare_models "$@" || log "keeping the versions in place: $problems"
  done
}

# The first process of a container gets only the signals that it has a handler for.
trap 'exit 143' TERM
mode=$1 seconds=$2
shift 2
case $mode in
  wait) wait_for_models "$@" ;;
  follow) follow_models "$@" ;;
esac
