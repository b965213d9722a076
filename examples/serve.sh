#!/usr/bin/env bash
# serve.sh CONCH [FLAG...]: serves the example models and, once they are up, prints a request to
# paste. `make run` calls it.
set -euo pipefail
conch=$1
shift
request='{"inputs":[{"name":"input__0","datatype":"FP32","shape":[1,4],"data":[5.1,3.5,1.4,0.2]}]}'

add_hint() {
  trap '' INT TERM # the server's last lines come after the signal
  local line address='' last='Started Metrics Service'
  [[ $* == *--allow-metrics* ]] && last='Started HTTPService'
  while IFS= read -r line; do
    printf '%s\n' "$line"
    [[ $line == *'Started HTTPService at '* ]] && address=${line##* }
    if [[ $line == *"$last"* && -n $address ]]; then
      printf "\nTry this in another terminal; Ctrl-C stops the server.\n\n"
      printf "  curl %s/v2/models/iris/infer -d '%s'\n\n" "$address" "$request"
    fi
  done
}

exec "$conch" serve --model-repository "$(dirname "$0")/models" "$@" > >(add_hint "$@") 2>&1
