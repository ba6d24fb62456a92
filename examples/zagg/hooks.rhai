/// The 90th percentile of the cells under the storm, at one step.
fn p90(field, mask) {
    field.where(mask > 0).quantile(0.9)
}

fn test_p90_ignores_cells_outside_the_storm() {
    assert_close(p90(field([0, 10, 500]), field([1, 1, 0])), 9);
}
