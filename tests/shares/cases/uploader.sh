# An uploader elsewhere holds a file open across an upgrade, and only then writes. Its bytes never vanish unnoticed.
upload='{"g":1,"v":{"min_generation":1,"tags":["the late upload"]}}'

for share in $SHARES; do
  begin
  server=$(on_server "$share")
  package "$server/client"
  package "$server/server"
  exec 7<>"/second/$share/$n/client/metadata.json" 8<>"$server/server/metadata.json"
  as_job levelshift upgrade "/mnt/$share/$n" --to 1.3.0 --workers 1 >out 2>&1 7<&- 8<&- || [ $? = 3 ]
  echo "$upload client" | dd conv=fsync status=none >&7
  echo "$upload server" | dd conv=fsync status=none >&8
  exec 7<&- 8<&-
  sleep 2

  # Where it was written in time, it is now damaged, since the upload ends in a word.
  upgrade 3 "/mnt/$share/$n"
  for writer in client server; do
    found=$(cd "$server"; grep -rlF "$upload $writer" .)
    echo "$share, a writer on the $writer: $found"
    [[ $found == ./.levelshift/kept/2*/$writer/metadata.json || $found == "./$writer/metadata.json" ]]
  done
done
