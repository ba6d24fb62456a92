"""Times work on curvilinear and projected grids beside conda-forge's peers, and checks that the answers agree.

Usage: grids.py [WORKLOAD...] [--rhain PATH] [--runs N]     (docs/performance.md has the method)
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import analysis
import compare
import xarray as xr

DATA = compare.DATA.parent / "grids"
PEERS = compare.DATA.parent / "grid-peers"
# The script, its peers, and how many times faster than the fastest of those rhain should be.
RACES = {
    "ocean": ('open("ocean.nc").v.regrid(open("degree.nc"), "conservative")', ["cdo", "xesmf"], 5),
    "districts": ('open("albers.nc").v.zonal("districts.gpkg").rename("v")', ["extractrs", "exactextract"], 1),
}
MEMORY_MB = 500
CONTINENT = {
    "area_mean": 'print(open("continent.nc").v.area_mean().values())',
    "zonal": 'open("continent.nc").v.zonal("districts.gpkg").to_dataset("v").to_netcdf(args.out)',
    "conservative to 1 degree": 'open("continent.nc").v.regrid(open("degree.nc"), "conservative").to_netcdf(args.out)',
    "bilinear onto it": 'open("degree.nc").v.regrid(open("continent.nc")).to_netcdf(args.out)',
    "reproject": 'open("continent.nc").v.reproject(4326, "conservative").to_netcdf(args.out)',
}


def peer(name: str, *more: str | Path) -> list[str | Path]:
    return [PEERS / "bin/python", compare.HERE / "grid_peers.py", name, DATA, *more]


def prepare() -> None:
    if not (PEERS / "ready").exists():
        packages = ["python=3.12", "cdo", "xesmf", "netcdf4", "scipy"]
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", PEERS, "-c", "conda-forge", *packages], check=True)
        packages = ["extractrs", "exactextract", "geopandas", "rioxarray"]
        subprocess.run([PEERS / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
        (PEERS / "ready").touch()
    if not (DATA / "continent.nc").exists():
        subprocess.run(peer("make_data"), check=True)


def scripted(rhain: Path, code: str, *flags: str) -> compare.Command:
    def command(out: Path) -> list[str | Path]:
        script = out.with_suffix(".rhai")
        script.write_text(code.replace('open("', f'open("{DATA}/').replace('zonal("', f'zonal("{DATA}/'))
        return [rhain, "run", script, "--arg", f"out={out}", "--allow-read", DATA, *flags]

    return command


def race(name: str, rhain: Path, runs: int, scratch: Path) -> None:
    code, peers, multiple = RACES[name]
    own = scripted(rhain, f"{code}.to_netcdf(args.out)")
    seconds, peak, _ = analysis.medians(own, scratch / "rhain.nc", runs)
    print(f"{name}: rhain {seconds:.2f} s, {peak:.0f} MB")
    ours = xr.load_dataset(scratch / "rhain.nc").v
    times = []
    for other in peers:
        theirs, their_peak, _ = analysis.medians(lambda out, it=other: peer(it, out), scratch / "peer.nc", runs)  # type: ignore[misc]
        apart = abs(ours - xr.load_dataset(scratch / "peer.nc").v.transpose(*ours.dims).values)
        assert apart.quantile(0.999) < 2e-3 * float(ours.max() - ours.min()), f"{other} differs by {float(apart.max())}"
        print(f"  {other} {theirs:.2f} s, {their_peak:.0f} MB; {theirs / seconds:.1f} times")
        times.append(theirs)
    print(f"  Target: {multiple} times the fastest, {'met' if min(times) >= multiple * seconds else 'missed'}")


def continent(rhain: Path, scratch: Path) -> None:
    for name, code in CONTINENT.items():
        seconds, peak, _ = analysis.medians(scripted(rhain, code, "--memory", f"{MEMORY_MB}MB"), scratch / "out.nc", 1)
        verdict = "met" if peak <= MEMORY_MB else "missed"
        print(f"continent, {name}: {seconds:.1f} s, {peak:.0f} MB. Target: {MEMORY_MB} MB, {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*RACES, "continent"])
    parser.add_argument("--rhain", type=Path, default=compare.HERE.parent / "target/release/rhain")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    prepare()
    with tempfile.TemporaryDirectory() as scratch:
        for workload in args.workloads:
            if workload in RACES:
                race(workload, args.rhain.resolve(), args.runs, Path(scratch))
            else:
                continent(args.rhain.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
