# Bash completion for Saltpan's commands. Source it, or copy it to /etc/bash_completion.d/.

# The command lists its own candidates, already quoted. They are read as lines: `compgen -W` would expand them.
_saltpan_complete() {
  mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" --complete bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
  if [[ ${#COMPREPLY[@]} -eq 1 && ${COMPREPLY[0]} == *[.=] ]]; then
    compopt -o nospace 2>/dev/null
  fi
  return 0
}

complete -o default -F _saltpan_complete salt salt-api salt-call salt-cp salt-key salt-master salt-minion salt-run saltpan
