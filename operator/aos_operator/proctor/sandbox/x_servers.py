"""The X servers that can make a desktop's screen, and how each is started. Nothing here does I/O."""

from aos_operator.suites.task import Desktop

# Every task has the same display, as it has alone. cua/screen.c knows it too.
DISPLAY, FOLDER = ":0", "/tmp/.X11-unix"
XORG_SETTINGS = f"{FOLDER}/xorg.conf"
_VNC_SOCKET, _XORG_LOG = f"{FOLDER}/vnc", f"{FOLDER}/xorg.log"
SOCKET = f"{FOLDER}/X0"
LEFTOVERS = ("/tmp/.X0-lock", SOCKET, _VNC_SOCKET, _XORG_LOG, XORG_SETTINGS)

# In order of preference. TigerVNC's has two names.
SERVERS = ("Xvfb", "Xtigervnc", "Xvnc")
# Xorg comes last, and is of use only with this driver.
XORG, DUMMY_DRIVERS = "Xorg", [f"/usr/{it}/xorg/modules/drivers/dummy_drv.so" for it in ("lib", "lib64")]

_OPTIONS = (
    # A pod's containers share ports, abstract sockets ("local") and System V's shared memory.
    *("-nolisten", "tcp", "-nolisten", "local", "-extension", "MIT-SHM"),
    # It would forget the pointer and the keys whenever it had no client, and blank a waiting task's screen.
    *("-noreset", "-s", "0"),
)


def server_arguments(program: str, desktop: Desktop) -> list[str]:
    size = f"{desktop.width}x{desktop.height}"
    if program == "Xvfb":
        own = ["-screen", "0", f"{size}x24"]
    elif program == XORG:
        own = ["-config", XORG_SETTINGS, "-logfile", _XORG_LOG]
    else:
        own = ["-geometry", size, "-depth", "24", "-rfbport", "-1", "-rfbunixpath", _VNC_SOCKET]
    return [program, DISPLAY, *own, *_OPTIONS]


def xorg_settings(desktop: Desktop) -> str:
    """Describe a monitor of the desktop's size, and none of the node's devices."""
    width, height = desktop.width, desktop.height
    timings = " ".join(str(side + extra) for side in (width, height) for extra in range(4))
    return f"""
Section "ServerFlags"
    Option "AutoAddDevices" "false"
    Option "AutoAddGPU" "false"
EndSection
Section "Device"
    Identifier "card"
    Driver "dummy"
    VideoRam {width * height // 128 + 1024}
EndSection
Section "Monitor"
    Identifier "monitor"
    HorizSync 1-1000
    VertRefresh 1-10000
    Modeline "own" 100 {timings}
    Option "DPMS" "false"
EndSection
Section "Screen"
    Identifier "screen"
    Device "card"
    Monitor "monitor"
    DefaultDepth 24
    SubSection "Display"
        Depth 24
        Modes "own"
        Virtual {width} {height}
    EndSubSection
EndSection
"""
