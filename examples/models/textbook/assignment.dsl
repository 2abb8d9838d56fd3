# assignment.dsl: one task for each worker
size n = 4
param time[n, n] = [[9, 2, 7, 8], [6, 4, 3, 7], [5, 8, 1, 8], [7, 6, 9, 4]]
var does[n, n] binary

minimize sum(time * does)
subject to
    worker: sum(does[i, j] for j in n) == 1 for i in n
    task: sum(does[i, j] for i in n) == 1 for j in n
