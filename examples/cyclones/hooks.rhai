/// Whether a track has winds of `params.wind` at `params.steps` of its points.
fn is_strong(points, params) {
    points.filter(|point| point.wind >= params.wind).len() >= params.steps
}

fn test_one_gust_is_not_enough() {
    let params = #{wind: 17, steps: 2};
    assert(is_strong([#{wind: 20}, #{wind: 18}], params));
    assert(!is_strong([#{wind: 30}, #{wind: 10}], params));
}
