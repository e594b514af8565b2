#!/bin/bash
# ready.sh PORT PATH...   exits 0 if every PATH answers 200. The serving image has bash, but no curl.
port=$1
shift
for path in "$@"; do
  exec 3<>"/dev/tcp/127.0.0.1/$port" || exit 1
  printf 'GET %s HTTP/1.0\r\n\r\n' "$path" >&3
  read -r _ status _ <&3
  cat <&3 >/dev/null
  if [ "$status" != 200 ]; then
    echo "$path answered ${status:-nothing}"
    exit 1
  fi
done
