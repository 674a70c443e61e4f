# On each share: an upgrade, a rollback straight after it, a second run, a kill and a rerun. The reports are there too.
as_job cp -a /samples/catalogue restored
upgrade 0 restored
exits 0 rollback restored --run "$(ls restored/.levelshift/runs)" --workers 1
as_job cp -a restored expected
upgrade 0 expected
restored=$PWD/restored
expected=$PWD/expected

for share in $SHARES; do
  echo "$share"
  begin
  catalogue=/mnt/$share/$n
  reports=/mnt/$share/$n-reports
  as_job cp -r /samples/catalogue "$catalogue"

  upgrade 0 "$catalogue" --reports "$reports"
  exits 0 rollback "$catalogue" --run "$(as_job ls "$catalogue/.levelshift/runs")" --reports "$reports" --workers 1
  same contents "$restored" "$(on_server "$share")"

  as_job levelshift upgrade "$catalogue" --to 1.3.0 --reports "$reports" --workers 1 --timeout 900 >first 2>&1 &
  until_there "$(on_server "$share")/*/.lvs-*.old"
  pkill -STOP -u levelshift python
  upgrade 75 "$catalogue" --reports "$reports"
  grep -q 'is held by run' out
  upgrade 75 "/second/${share/nfs3/nfs4}/$n" --reports reports
  exits 0 status "$catalogue"
  pkill -KILL -u levelshift python
  wait 2>/dev/null

  upgrade 0 "$catalogue" --reports "$reports" --wait 60
  grep -q 'was interrupted' out
  same contents "$expected" "$(on_server "$share")"
  [ ! -e "$(on_server "$share")/.levelshift/kept" ]
done
