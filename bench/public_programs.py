"""The public programs of `fix_programs.py`: where each is, and how it is run."""

import math
from pathlib import Path
from typing import NamedTuple


class Program(NamedTuple):
    repository: str
    #: Python's arguments, in the folder `cwd` of the checkout.
    words: list[str]
    cwd: str = "."
    #: Text to replace in the script.
    settings: tuple[tuple[str, str], ...] = ()
    stdin: str = ""
    #: Python's arguments and input for a run that makes the program's data.
    preparation: tuple[list[str], str] | None = None


NO_LIVE_PLOT = ("plotRealTime = True", "plotRealTime = False")
NO_ANIMATION = ("show_animation = True", "show_animation = False")
NO_PANELS = (
    "fig, ((ax0, ax2, ax3), (ax4, ax5, ax6)) =",
    "ax0 = ax2 = ax3 = ax4 = ax5 = ax6 = plt; _ =",
)
LSM = """
import numpy as np
from FMNM.BS_pricer import BS_pricer
from FMNM.Parameters import Option_param
from FMNM.Processes import Diffusion_process

np.random.seed(0)
option = Option_param(S0=100, K=100, T=1, exercise="American", payoff="put")
print(BS_pricer(option, Diffusion_process(r=0.1, sig=0.2)).LSM(N={steps}, paths=10000))
"""
LEARNING = "eriklindernoren/ML-From-Scratch"
ROBOTICS = "AtsushiSakai/PythonRobotics"
FLUIDS = "Ceyron/machine-learning-and-simulation"


def _first_five(times: int) -> dict[str, Program]:
    """Return five programs with arrays so many times as large, and as many times fewer steps.

    The pricer's steps are its arrays' columns. It gets more of them, up to its own default.
    """
    side = math.isqrt(times)
    simulations = {
        "nbody": (
            "nbody",
            ("N         = 100", f"N = {100 * side}"),
            ("tEnd      = 10.0", f"tEnd = {150 / times}"),
        ),
        "lattice-boltzmann": (
            "latticeboltzmann",
            ("Nx = 400", f"Nx = {400 * side}"),
            ("Ny = 100", f"Ny = {100 * side}"),
            ("Nt = 4000", f"Nt = {400 // times}"),
        ),
        "pic": (
            "pic",
            ("N = 40000", f"N = {40000 * times}"),
            ("tEnd = 50", f"tEnd = {2500 // times}"),
        ),
        "navier-stokes": (
            "navier-stokes-spectral",
            ("N = 400", f"N = {400 * side}"),
            ("tEnd = 1 ", f"tEnd = {0.06 / times} "),
        ),
    }
    programs = {
        name: Program(f"pmocz/{script}-python", [f"{script}.py"], settings=(NO_LIVE_PLOT, *sizes))
        for name, (script, *sizes) in simulations.items()
    }
    pricing = LSM.format(steps=min(1000 * times, 10_000))
    programs["lsm"] = Program(
        "cantaro86/Financial-Models-Numerical-Methods", ["-c", pricing], "src"
    )
    return {name if times == 1 else f"{name}-x{times}": each for name, each in programs.items()}


#: Rules were added after reading these.
SEEN = _first_five(1) | {
    "sph": Program(
        "pmocz/sph-python", ["sph.py"], settings=(NO_LIVE_PLOT, ("tEnd = 12", "tEnd = 4"))
    ),
    "shallow-water": Program(
        "jostbr/shallow-water",
        ["swe.py"],
        settings=(("max_time_step = 5000", "max_time_step = 2000"),),
    ),
    "particle-filter": Program(
        ROBOTICS,
        ["Localization/particle_filter/particle_filter.py"],
        settings=(NO_ANIMATION,),
    ),
    "histogram-filter": Program(
        ROBOTICS,
        ["Localization/histogram_filter/histogram_filter.py"],
        settings=(NO_ANIMATION, ("SIM_TIME = 50.0", "SIM_TIME = 0.3")),
    ),
    "molecular-dynamics": Program(
        "Allen-Tildesley/examples",
        ["md_nve_lj.py"],
        "python_examples",
        stdin='{"nblock": 2, "nstep": 25}',
        preparation=(["initialize.py"], '{"velocities": true}'),
    ),
    "quantum-walk": Program(
        "Allen-Tildesley/examples",
        ["qmc_walk_sho.py"],
        "python_examples",
        stdin='{"production_steps": 4000, "equilibration_steps": 4000}',
    ),
    "convolutional-net": Program(
        LEARNING,
        ["mlfromscratch/examples/convolutional_neural_network.py"],
        settings=(("n_epochs=50", "n_epochs=3"),),
    ),
    "dbscan": Program(LEARNING, ["mlfromscratch/examples/dbscan.py"]),
    "gamblers-problem": Program(
        "ShangtongZhang/reinforcement-learning-an-introduction",
        ["gamblers_problem.py"],
        "chapter04",
    ),
    "ray-tracer": Program(
        "rafael-fuente/Python-Raytracer",
        ["example_cornellbox.py"],
        settings=(
            ("samples_per_pixel = 10, progress_bar = True", "samples_per_pixel = 1"),
            ("img.show()", ""),
        ),
    ),
    "mcmc": Program(
        "pmocz/mcmc-python",
        ["mcmc.py"],
        settings=(
            ("N = 8000 +", "N = 3000 +"),
            NO_PANELS,
        ),
    ),
    "constrained-transport": Program(
        "pmocz/constrainedtransport-python",
        ["constrainedtransport.py"],
        settings=(("tEnd = 0.5", "tEnd = 0.1"),),
    ),
    "cavity": Program(FLUIDS, ["english/simulation_scripts/lid_driven_cavity_python_simple.py"]),
    "flow-over-a-step": Program(
        FLUIDS,
        ["english/simulation_scripts/flow_over_a_step.py"],
        settings=(("N_TIME_STEPS = 6000", "N_TIME_STEPS = 1500"),),
    ),
    "stable-fluids": Program(FLUIDS, ["english/simulation_scripts/stable_fluids_python_simple.py"]),
    "t-sne": Program(
        "TheAlgorithms/Python", ["t_stochastic_neighbour_embedding.py"], "machine_learning"
    ),
    "julia-sets": Program("TheAlgorithms/Python", ["julia_sets.py"], "fractals"),
    "poisson-disks": Program("rougier/from-python-to-numpy", ["Bridson_sampling.py"], "code"),
    "maze": Program("rougier/from-python-to-numpy", ["maze_numpy.py"], "code"),
    "ekf-slam": Program(ROBOTICS, ["SLAM/EKFSLAM/ekf_slam.py"], settings=(NO_ANIMATION,)),
    "grid-map": Program(ROBOTICS, ["Mapping/gaussian_grid_map/gaussian_grid_map.py"]),
    "gaussian-mixture": Program(LEARNING, ["mlfromscratch/examples/gaussian_mixture_model.py"]),
    "nearest-neighbours": Program(LEARNING, ["mlfromscratch/examples/k_nearest_neighbors.py"]),
    "adaboost": Program(LEARNING, ["mlfromscratch/examples/adaboost.py"]),
    "monte-carlo": Program(
        "Allen-Tildesley/examples",
        ["mc_nvt_lj.py"],
        "python_examples",
        stdin='{"nblock": 2, "nstep": 10}',
        preparation=(["initialize.py"], "{}"),
    ),
}
#: The other scripts in four of those repositories that use NumPy, have a main guard, run without a
#: network, and work for 0.25 to 4.5 s, but for those that time themselves. No rule was written for
#: them.
_ANIMATED = (
    "Mapping/rectangle_fitting/rectangle_fitting.py",
    "PathPlanning/AStar/a_star_variants.py",
    "PathPlanning/BugPlanning/bug.py",
    "PathPlanning/DStarLite/d_star_lite.py",
    "PathPlanning/Eta3SplinePath/eta3_spline_path.py",
    "PathPlanning/HybridAStar/hybrid_a_star.py",
    "PathPlanning/InformedRRTStar/informed_rrt_star.py",
    "PathPlanning/ProbabilisticRoadMap/probabilistic_road_map.py",
    "PathTracking/lqr_speed_steer_control/lqr_speed_steer_control.py",
    "PathTracking/lqr_steer_control/lqr_steer_control.py",
    "PathTracking/rear_wheel_feedback_control/rear_wheel_feedback_control.py",
    "SLAM/ICPMatching/icp_matching.py",
)
_OTHERS = {
    ROBOTICS: (
        "Mapping/grid_map_lib/grid_map_lib.py",
        "PathPlanning/DynamicMovementPrimitives/dynamic_movement_primitives.py",
    ),
    LEARNING: (
        "mlfromscratch/examples/bayesian_regression.py",
        "mlfromscratch/examples/naive_bayes.py",
        "mlfromscratch/examples/partitioning_around_medoids.py",
        "mlfromscratch/examples/perceptron.py",
    ),
    "rougier/from-python-to-numpy": (
        "code/DART_sampling_numpy.py",
        "code/maze_build.py",
    ),
    "TheAlgorithms/Python": (
        "machine_learning/gradient_boosting_classifier.py",
        "machine_learning/gradient_descent.py",
        "machine_learning/logistic_regression.py",
        "project_euler/problem_072/sol1.py",
        "project_euler/problem_345/sol1.py",
    ),
}


def _name(script: str) -> str:
    return Path(script.removesuffix("/sol1.py")).stem.replace("_", "-").lower()


UNSEEN = {
    _name(each): Program(ROBOTICS, [each], settings=(NO_ANIMATION,)) for each in _ANIMATED
} | {
    _name(each): Program(repository, [each])
    for repository, scripts in _OTHERS.items()
    for each in scripts
}


def _simulation(repository: str, *settings: tuple[str, str]) -> dict[str, Program]:
    name = repository.removesuffix("-python")
    return {name: Program(f"pmocz/{repository}", [f"{name}.py"], settings=settings)}


#: More simulations by the author of the first four. They spend their time in NumPy, and
#: rules were added after reading them.
SIMULATIONS = (
    _simulation("activematter-python", NO_LIVE_PLOT)
    | _simulation(
        "dsmc-python",
        ("Nsim = 3", "Nsim = 1"),
        ("Nmft = 20", "Nmft = 1"),
        ("np.trapz", "np.trapezoid"),
    )
    | _simulation("finitedifference-python", NO_LIVE_PLOT, ("tEnd = 2.0", "tEnd = 6.0"))
    | _simulation("finitevolume-python", ("tEnd = 2", "tEnd = 0.3"))
    | _simulation(
        "nestedsampling-python",
        ("N = 600", "N = 120"),
        NO_PANELS,
    )
    | _simulation("quantumspectral-python", NO_LIVE_PLOT, ("tEnd = 0.03", "tEnd = 0.005"))
    | _simulation("springnetwork-python", NO_LIVE_PLOT, ("Nt = 400", "Nt = 20000"))
    | _simulation("superconductor-spectral", NO_LIVE_PLOT, ("tEnd = 100", "tEnd = 20"))
)
XY = """
import random, numpy, XY_model

random.seed(0)
numpy.random.seed(0)
lattice = XY_model.XYSystem(temperature=0.5, width=15)
lattice.equilibrate(max_nsweeps=1000, show=True)
lattice.show()
"""
TEBD = "from tenpy_toycodes import c_tebd; c_tebd.example_TEBD_gs_tf_ising_infinite(g=1.5)"
BINOMIAL = """
from CRR_option_valuation import *

plot_convergence(10, 1011, 8)
print(CRR_option_value(S0, K, T, r, sigma, "call", 1000))
"""
GLACIER = """
import iceflow

grid = iceflow.tools.Data(256, 250000, 256, 200000)
ice = iceflow.tools.Physics(3500, 0.01, 2.0, 910.0 * 9.81, grid)
iceflow.visualise(grid, *iceflow.solver(*ice.B.shape, 600, 1e3, 1e-4, 0.1, ice, grid), ice.B)
"""
HYDRO = "python-hydro/hydro_examples"
#: A model chose these from many fields without running ndprof or reading its rules.
FIELDS = {
    "gray-scott": Program(
        "benmaier/reaction-diffusion",
        ["gray_scott_static.py"],
        settings=(("N_simulation_steps = 10000", "N_simulation_steps = 2200"),),
    ),
    "xy-model": Program("Shiling42/XY-MODEL", ["-c", XY]),
    "tebd": Program("tenpy/tenpy_toycodes", ["-c", TEBD]),
    "binomial-tree": Program("yhilpisch/dawp", ["-c", BINOMIAL], "python36/05_com"),
    "aiyagari-vfi": Program(
        "gusamarante/advmacro",
        ["examples/aiyagari._hh_vfi.py"],
        settings=(("tol_vfi = 1e-6", "tol_vfi = 0.9"),),
    ),
    "spiking-network": Program("nuric/izhinet", ["run.py", "--runtime", "250"]),
    "roche-potential": Program(
        "zingale/astro_animations",
        ["equipotentials.py"],
        "binary_exoplanets/equipotentials",
        settings=(("0.5, 200)", "0.5, 60)"),),
    ),
    "boltzmann-machine": Program(
        "rushter/MLAlgorithms",
        ["examples/rbm.py"],
        settings=(("max_epochs=200", "max_epochs=400"),),
    ),
    "spiral-net": Program(
        "oreilly-japan/deep-learning-from-scratch-2",
        ["train.py"],
        "ch01",
        settings=(("max_epoch = 300", "max_epoch = 4000"),),
    ),
    "genetic-tsp": Program("guofei9987/scikit-opt", ["examples/demo_ga_tsp.py"]),
    "diffraction": Program(
        "rafael-fuente/diffractsim",
        ["hexagon_polychromatic.py"],
        "examples",
        settings=(("Ny=1024", "Ny=1024, spectrum_divisions=6"),),
    ),
    "weno-burgers": Program(
        HYDRO,
        ["weno_burgers.py"],
        "burgers",
        settings=(
            ("range(0, 10)", "range(0, 1)"),
            ("(i+1)*0.02", "(i+1)*0.01"),
            ("tend = 0.2", "tend = 0.005"),
            ("tmax = 0.05", "tmax = 0.002"),
        ),
    ),
    "glacier": Program("MargotSirdey/python-packaging", ["-c", GLACIER], "python-package/src"),
    "fish-swarm": Program(
        "guofei9987/scikit-opt",
        ["examples/demo_afsa.py"],
        settings=(("max_iter=300", "max_iter=150"),),
    ),
    "weno-euler": Program(
        HYDRO,
        ["weno_euler.py"],
        "compressible",
        settings=(
            ("range(3, 8)", "range(3, 4)"),
            ("range(3, 7)", "range(3, 4)"),
            ("tmax = 0.2", "tmax = 0.08"),
            ("tmax = 0.1", "tmax = 0.04"),
        ),
    ),
    "hyperelasticity": Program(
        "kinnala/scikit-fem",
        ["docs/examples/ex43.py"],
        settings=(("if __name__ == '__main__':", "if False:"),),
    ),
}
GROUPS = {
    "five": _first_five(1),
    "five-x4": _first_five(4),
    "five-x16": _first_five(16),
    "seen": SEEN,
    "unseen": UNSEEN,
    "simulations": SIMULATIONS,
    "fields": FIELDS,
}
PROGRAMS = {name: program for group in GROUPS.values() for name, program in group.items()}

#: Modules that the programs import, and that have no part in what they compute.
REPLACED = (
    "cmasher",
    "cvxopt",
    "FMNM.cython.heston",
    "FMNM.cython.solvers",
    "matplotlib.animation",
    "matplotlib.cm",
    "matplotlib.colors",
    "matplotlib.image",
    "matplotlib.legend_handler",
    "matplotlib.patches",
    "matplotlib.pyplot",
    "mpl_toolkits.mplot3d",
    "progressbar",
    "pylab",
    "statsmodels.tools.numdiff",
    "terminaltables",
    "tqdm",
)
