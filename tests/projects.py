"""Files that make the toy's history buildable, with a backend of its own so that nothing is downloaded."""

BACKEND = """
import os, pathlib, subprocess, sysconfig, tomllib, zipfile

def build_wheel(folder, *_, **__):
    name = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["name"]
    if os.environ.get("COMPILATIONS"):
        with open(os.environ["COMPILATIONS"], "a") as file:
            print(name, file=file)
    for source in pathlib.Path("native").glob("*.c"):
        flags = ["-shared", "-fPIC", "-I", sysconfig.get_path("include")]
        subprocess.run(["cc", *flags, source, "-o", f"{name}/{source.stem}.so"], check=True)
    if pathlib.Path("generate.py").exists():
        exec(pathlib.Path("generate.py").read_text())
    filename, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    with zipfile.ZipFile(pathlib.Path(folder, filename), "w") as wheel:
        for path in pathlib.Path(name).glob("*.*"):
            wheel.write(path)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return filename
"""

KERNEL = """
#include <Python.h>
#include <time.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static PyObject *run(PyObject *self, PyObject *unused) {
    for (double end = now() + WORK * 0.0005; now() < end;) {}
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"run", run, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "kernel", NULL, -1, methods};
PyMODINIT_FUNC PyInit_kernel(void) { return PyModule_Create(&module); }
"""


def buildable(name="toy"):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {"backend.py": BACKEND, "pyproject.toml": f'{system}[project]\nname = "{name}"\nversion = "1.0"\n'}


def kernel(work=1, note=""):
    """The C extension `toy.kernel`, whose `run` takes as long as `toy.work`."""
    return {"native/kernel.c": f"// {note}\n#define WORK {work}\n{KERNEL}"}
