<openbox_config xmlns="http://openbox.org/3.4/rc">
  <desktops><number>1</number></desktops>
  <applications>
    <application class="Gnumeric" type="normal"><maximized>yes</maximized></application>
  </applications>
</openbox_config>
