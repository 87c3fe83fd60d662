shim_unit_test(tasks shim_tasks)
