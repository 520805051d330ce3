# Wraps the tree that packaging/build has laid out, which passes `tree`, `release_version` and `glibc`.

# The binary is finished, and RHEL 8 has to be able to unpack it.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio

Name: hpc-gpu-exporter
Version: %{release_version}
Release: 1
Summary: Prometheus exporter for the GPUs of batch clusters
License: MIT OR Apache-2.0
AutoReqProv: no
Requires: glibc >= %{glibc}, libgcc
Requires(pre): /usr/sbin/useradd

%description
Tells what every GPU of a Slurm, IBM LSF, Grid Engine or PBS cluster is doing
and who is waiting for one. It comes with Grafana dashboards and alerting rules.

%install
cp -a "%{tree}/." "%{buildroot}"

%pre
# A site that needs one uid on all hosts makes the user beforehand.
getent passwd %{name} >/dev/null ||
    /usr/sbin/useradd --system --user-group --home-dir /var/lib/%{name} --shell /sbin/nologin %{name}

%post
# A first install starts nothing, as the administrator has yet to choose who may read the metrics.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart %{name}.service || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now %{name}.service || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
%dir /etc/%{name}
%config(noreplace) /etc/%{name}/environment
/usr/bin/%{name}
/usr/lib/systemd/system/%{name}.service
/usr/share/%{name}
/usr/share/bash-completion/completions/%{name}
/usr/share/fish/vendor_completions.d/%{name}.fish
/usr/share/zsh/site-functions/_%{name}
%doc /usr/share/doc/%{name}
%doc /usr/share/man/man1/*
