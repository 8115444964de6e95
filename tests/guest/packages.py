"""Installs the packages that the embedded cluster would install on demand, since the guest has no network."""

from aos_operator.host import packages, prometheus_package
from aos_operator.host.home import Home
from aos_operator.images.tasks import jail

if __name__ == "__main__":
    home = Home.default()
    home.logs.mkdir(parents=True, exist_ok=True)
    packages.install(home, print)
    packages.install_with_apt(home, jail.missing_packages, print)
    prometheus_package.install(home, print)
