import demo


def test_training_through_the_layer_beats_two_stage(capsys):
    two_stage, through_the_layer = demo.main().values()
    assert 0 < through_the_layer < 0.85 * two_stage
    assert f"{two_stage:.1%}" in capsys.readouterr().out
