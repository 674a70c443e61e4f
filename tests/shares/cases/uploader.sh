# An uploader elsewhere holds a file open across an upgrade, and only then writes. Its bytes never vanish unnoticed.
upload() { echo "{\"g\":1,\"v\":{\"min_generation\":1,\"tags\":[\"from the $1\"]}}" | dd conv=fsync status=none; }

for share in $SHARES; do
  begin
  server=$(on_server "$share")
  package "$server/client"
  package "$server/server"
  chmod 666 "$server"/*/metadata.json  # since this shell is root, whom NFS takes for nobody
  exec 7<>"/second/$share/$n/client/metadata.json" 8<>"$server/server/metadata.json"
  as_job levelshift upgrade "/mnt/$share/$n" --to 1.3.0 --workers 1 >out 2>&1 7<&- 8<&- || [ $? = 3 ]
  upload client >&7
  upload server >&8
  exec 7<&- 8<&-
  sleep 2

  upgrade 3 "/mnt/$share/$n"
  for writer in client server; do
    found=$(cd "$server"; grep -rlF "from the $writer" .)
    echo "$share, a writer on the $writer: $found"
    [[ $found == ./.levelshift/kept/2*/$writer/metadata.json || $found == "./$writer/metadata.json" ]]
  done
done
