def test_a_setting_beside_the_kind_is_told_where_it_belongs(nearkin, tmp_path):
    config = tmp_path / "nearkin.toml"
    config.write_text('root = "."\n[pipelines.shop]\nkind = "item_recommendations"\ncatalogue = "titles.csv"')
    said = nearkin.refuses("recommend", "--config", config, "--pipeline", "shop")
    assert "In pipelines.shop, catalogue is a setting: move it into the pipeline's table of settings." in said
