// The extension's entry point: cffi's module, with the binding's callables added to it.
#include <Python.h>

#include "runtime/settings.h"

extern "C" PyObject* tuned_create_cffi_module();
extern "C" int tuned_add_callables(PyObject* module);

namespace {

int warn_of_ignored_settings() {
    for (const std::string& complaint : tuned::read_settings().complaints) {
        if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", complaint.c_str()) < 0) return -1;
    }
    return 0;
}

}  // namespace

PyMODINIT_FUNC PyInit__tuned_engine() {
    PyObject* module = tuned_create_cffi_module();
    if (module && (warn_of_ignored_settings() < 0 || tuned_add_callables(module) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
