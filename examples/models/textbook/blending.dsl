# blending.dsl: refine oils into a product of the right hardness
set Vegetable = {"veg1", "veg2"}
set Other = {"oil1", "oil2", "oil3"}
set Oils = Vegetable | Other
data hardness[Oils] = [8.8, 6.1, 2.0, 4.2, 5.0]
param cost[Oils] = [110, 120, 130, 110, 115]
var refine[Oils] >= 0

let product = sum(refine)

maximize 150 * product - cost @ refine
subject to
    vegetable_line: sum(refine[Vegetable]) <= 200
    other_line: sum(refine[o] for o in Oils if o not in Vegetable) <= 250
    quality: 3 * product <= hardness @ refine <= 6 * product
