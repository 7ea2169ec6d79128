#!/bin/bash
# engine.sh COMMAND... starts a Podman of its own, with images made from Debian's packages, and runs the command.
# It must be in new network, mount and PID namespaces, so that it leaves nothing behind.
set -euo pipefail
for folder in /run /var/lib /dev/shm /etc/containers; do
	mount -t tmpfs tmpfs $folder
done
ip link set lo up

echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
printf '[storage]\ndriver = "overlay"\ngraphroot = "/var/lib/containers"\nrunroot = "/run/containers"\n' >/etc/containers/storage.conf
cat >/etc/containers/containers.conf <<-END
	[containers]
	default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
	log_driver = "k8s-file"
	[engine]
	runtime = "runc"
	cgroup_manager = "cgroupfs"
	events_logger = "file"
	exit_command_delay = 5
	[network]
	network_backend = "netavark"
END

root=/run/rootfs packages=$TENURE_TEST_STACK_PACKAGES
postgres=$(compgen -G '/usr/lib/postgresql/*' | sort -V | tail -n 1)
mkdir -p $root/{bin,etc,tmp,usr/share/zoneinfo,data,var/lib/{nginx,postgresql/data},var/log/nginx}
cp /usr/bin/busybox "$packages"/usr/sbin/nginx "$packages"/usr/bin/redis-cli $root/bin/
cp "$packages"/usr/bin/redis-check-rdb $root/bin/redis-server
for applet in $(busybox --list); do
	[ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
done
programs=("$postgres"/bin/{postgres,initdb,psql,pg_isready} "$postgres"/lib/{plpgsql,dict_snowball}.so)
cp -rL --parents "${programs[@]}" "/usr/share/postgresql/${postgres##*/}" $root
LD_LIBRARY_PATH=$(echo "$packages"/usr/lib/*-linux-gnu) ldd "${programs[@]}" $root/bin/{nginx,redis-cli,redis-server} |
	grep -o '\s/[^ ]* ' | sort -u | while read -r library; do
	install -D "$library" "$root${library#"$packages"}"
done
printf '%s\n' root:x:0:0::/:/bin/sh postgres:x:70:70::/:/bin/sh nobody:x:65534:65534::/:/bin/sh >$root/etc/passwd
printf '%s\n' root:x:0: postgres:x:70: nogroup:x:65534: >$root/etc/group
cat >$root/bin/start-postgres <<-'END'
	#!/bin/sh
	set -e
	if [ ! -e "$PGDATA/PG_VERSION" ]; then
		initdb -A trust --no-locale
		echo 'host all all all trust' >>"$PGDATA/pg_hba.conf"
		echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
	fi
	exec postgres -h '*' -k /tmp
END
chmod 755 $root/bin/start-postgres
chmod 1777 $root/tmp
chown 70:70 $root/var/lib/postgresql/data
tar -C $root -c . | podman import --quiet --change "ENV PATH=/bin:$postgres/bin" - localhost/base >/dev/null
rm -r $root

image() {
	mkdir -p /run/empty
	printf '%s\n' 'FROM localhost/base' "${@:2}" | podman build --quiet --format docker --layers=false --tag "localhost/$1" --file - /run/empty >/dev/null
}
image postgres 'USER postgres' 'ENV PGDATA=/var/lib/postgresql/data' 'STOPSIGNAL SIGINT' 'CMD ["start-postgres"]'
image redis 'VOLUME /data' 'WORKDIR /data' 'ENTRYPOINT ["redis-server"]'
image nginx 'CMD ["nginx", "-g", "daemon off;"]'

export DOCKER_HOST=unix:///run/engine.sock PATH=${TENURE_TEST_COMPOSE%/*}:$PATH
podman system service --time 0 $DOCKER_HOST >/run/engine.log 2>&1 &
until [ -S /run/engine.sock ]; do
	kill -0 $!
	sleep 0.1
done
exec "$@"
