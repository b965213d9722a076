# Completion for conch, in bash, or in zsh after bashcompinit. The words come from its help.
_conch() {
  local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} choices
  if ((COMP_CWORD == 1)); then
    choices=$("$program" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')
  elif [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
      sed -nE 's/^  (-., )?(--[a-z0-9-]+).*/\2/p')
  elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --device ]]; then
    choices='cpu opencl cuda'
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _conch conch
